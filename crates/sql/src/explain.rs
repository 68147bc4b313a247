//! `EXPLAIN` shows what runs where. With `ANALYZE`, it also shows row counts and times.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, displayable, execute_stream};
use dorsal_exec::{Operation, Step};
use futures::TryStreamExt;
use itertools::Itertools;

use crate::handover::{HandoverExec, Remote};
use crate::query::Query;
use crate::{TableView, Work};

/// Returns a row for the logical plan, a row for the physical plan and, with `analyze`, a row of totals. `planning` is
/// the time that planning took.
pub(crate) async fn explain(
    query: Query,
    analyze: bool,
    planning: Duration,
    task: Arc<TaskContext>,
) -> Result<RecordBatch> {
    let mut totals = None;
    if analyze {
        let (start, rows) = (Instant::now(), execute_stream(query.physical.clone(), task)?);
        let rows = rows.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows())).await?;
        totals = Some(format!("rows={rows}, planning={}, running={}", ms(planning), ms(start.elapsed())));
    }
    let mut outline = Outline { lines: Vec::new(), analyze };
    outline.query(0, &query);
    let plans = [
        ("logical_plan", query.logical.display_indent().to_string()),
        ("physical_plan", outline.lines.join("\n")),
    ];
    let (kinds, plans): (Vec<_>, Vec<_>) =
        plans.into_iter().chain(totals.map(|totals| ("totals", totals))).unzip();
    let columns: [(_, ArrayRef); 2] =
        [("plan_type", Arc::new(StringArray::from(kinds))), ("plan", Arc::new(StringArray::from(plans)))];
    Ok(RecordBatch::try_from_iter(columns)?)
}

struct Outline {
    lines: Vec<String>,
    analyze: bool,
}

impl Outline {
    fn line(&mut self, depth: usize, text: impl std::fmt::Display) {
        self.lines.push(format!("{}{text}", "  ".repeat(depth)));
    }

    fn query(&mut self, depth: usize, query: &Query) {
        self.operator(depth, &*query.physical);
        for (subquery, heading) in &query.subqueries {
            self.line(depth, heading);
            self.query(depth + 1, subquery);
        }
    }

    fn operator(&mut self, depth: usize, plan: &dyn ExecutionPlan) {
        let inputs = plan.children();
        let Some(HandoverExec { handover, .. }) = plan.downcast_ref() else {
            let mut text = displayable(plan).one_line().to_string().trim_end().to_owned();
            if let Some(metrics) = plan.metrics().filter(|_| self.analyze)
                && let (Some(rows), Some(nanos)) = (metrics.output_rows(), metrics.elapsed_compute())
            {
                text += &format!(" (rows={rows}, time={})", ms(Duration::from_nanos(nanos as u64)));
            }
            self.line(depth, text);
            return inputs.into_iter().for_each(|input| self.operator(depth + 1, &**input));
        };
        self.steps(depth, &handover.step, &|outline, depth, leaf| match (leaf, &handover.remote) {
            (Operation::Read(_), Some(remote)) => outline.subtasks(depth, remote, plan),
            (Operation::Read(at), None) => outline.operator(depth, &**inputs[*at]),
            _ => outline.line(depth, "The rows that were broadcast"),
        });
    }

    fn subtasks(&mut self, depth: usize, Remote { stage, fragment, .. }: &Remote, plan: &dyn ExecutionPlan) {
        self.line(depth, format_args!("Subtasks: {}", stage.subtasks.len()));
        if self.analyze {
            for (worker, work) in stage.work.lock().iter() {
                let Work { subtasks, rows_scanned, bytes_scanned, rows_given, bytes_given, time } = work;
                let scanned = format!("rows_scanned={rows_scanned}, bytes_scanned={bytes_scanned}");
                let given = format!("rows_given={rows_given}, bytes_given={bytes_given}");
                self.line(
                    depth,
                    format_args!("· {worker}: subtasks={subtasks}, time={}, {scanned}, {given}", ms(*time)),
                );
            }
        }
        self.steps(depth + 1, fragment, &|outline, depth, leaf| match leaf {
            Operation::Shared(at) => {
                outline.line(depth, "Broadcast from the coordinator");
                outline.operator(depth + 1, &**plan.children()[*at]);
            }
            Operation::Read(at) => outline.line(depth, scan(&stage.scans[*at])),
            _ => {}
        });
    }

    fn steps(&mut self, depth: usize, step: &Step, leaf: &dyn Fn(&mut Self, usize, &Operation)) {
        if step.inputs.is_empty() {
            return leaf(self, depth, &step.operation);
        }
        self.line(depth, &step.operation);
        step.inputs.iter().for_each(|input| self.steps(depth + 1, input, leaf));
    }
}

fn ms(time: Duration) -> String {
    format!("{:.1} ms", time.as_secs_f64() * 1e3)
}

fn scan(TableView { name, layout, columns, partitions, pruned }: &TableView) -> String {
    let columns = columns
        .iter()
        .filter_map(|&at| layout.schema().fields().get(at))
        .map(|field| field.name())
        .join(", ");
    format!("Scan: table={name}, columns=[{columns}], partitions={}, pruned={pruned}", partitions.len())
}
