//! `EXPLAIN` shows what runs where. With `ANALYZE`, it also shows row counts and times.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, displayable, execute_stream};
use dorsal_exec::{Operation, Step, builds_no_pairs};
use futures::TryStreamExt;
use itertools::Itertools;

use crate::handover::{HandoverExec, Remote};
use crate::query::Query;
use crate::{Stage, Stages, TableView, Work};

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
        self.steps(depth, &handover.step, &|outline, depth, leaf| match (leaf, handover.remote.as_deref()) {
            (Operation::Read(_), Some(Remote { stages, .. })) => {
                outline.subtasks(depth, stages, stages.0.len() - 1, plan)
            }
            (Operation::Read(at), None) => outline.operator(depth, &**inputs[*at]),
            _ => outline.line(depth, "The rows that were broadcast"),
        });
    }

    fn subtasks(&mut self, depth: usize, stages: &Stages, at: usize, plan: &dyn ExecutionPlan) {
        let stage = &stages.0[at];
        match stage.exchanges.is_empty() {
            true => self.line(depth, format_args!("Subtasks: {}", stage.subtasks.len())),
            false => self.line(depth, "Subtasks: as many as the exchanged rows need"),
        }
        if self.analyze {
            for (worker, work) in stage.work.lock().iter() {
                self.line(depth, format_args!("· {worker}: {}", figures(work, stage)));
            }
        }
        let first_broadcast: usize = stages.0[..at].iter().map(|stage| stage.broadcasts.len()).sum();
        self.steps(depth + 1, &stage.plan.step, &|outline, depth, leaf| match *leaf {
            Operation::Shared(at) => {
                outline.line(depth, "Broadcast from the coordinator");
                outline.operator(depth + 1, &**plan.children()[first_broadcast + at]);
            }
            Operation::Read(input) if let Some(&producer) = stage.exchanges.get(input) => {
                stages.0[producer].plan.routing.iter().for_each(|routing| outline.line(depth, routing));
                outline.subtasks(depth + 1, stages, producer, plan);
            }
            Operation::Read(input) => outline.line(depth, scan(&stage.scans[input])),
            _ => {}
        });
    }

    fn steps(&mut self, depth: usize, step: &Step, leaf: &dyn Fn(&mut Self, usize, &Operation)) {
        if step.inputs.is_empty() {
            return leaf(self, depth, &step.operation);
        }
        let note = if builds_no_pairs(step) { ", without pairs" } else { "" };
        self.line(depth, format_args!("{}{note}", step.operation));
        step.inputs.iter().for_each(|input| self.steps(depth + 1, input, leaf));
    }
}

fn figures(work: &Work, stage: &Stage) -> String {
    let read = match stage.exchanges.is_empty() {
        true => format!("rows_scanned={}, bytes_scanned={}", work.rows_scanned, work.bytes_scanned),
        false => format!("rows_received={}, bytes_fetched={}", work.rows_received, work.bytes_fetched),
    };
    let taken_over =
        if work.taken_over > 0 { format!(", taken_over={}", work.taken_over) } else { String::new() };
    let Work { subtasks, rows_given, bytes_given, time, .. } = *work;
    format!(
        "subtasks={subtasks}{taken_over}, time={}, {read}, rows_given={rows_given}, bytes_given={bytes_given}",
        ms(time)
    )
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
