//! The cut: splits a plan into fragments that run in subtasks, and a remainder that runs on the coordinator.
//!
//! A fragment starts as a scan. It absorbs the operators above it for as long as running them separately on each
//! partition, or each slot, gives the correct result. `docs/sql.md` lists the conditions for each operator.

mod aggregates;
mod closing;
mod fragment;
mod guards;
mod holistic;
mod joins;
mod keys;
mod local;
mod pairing;
mod size;
mod subtasks;
mod time_groups;
mod whole;
mod windows;

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion, TreeNodeVisitor};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::datasource::{MemTable, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::{
    Expr, ExprSchemable, FetchType, Limit, LogicalPlan, SkipType, Sort, SortExpr, TableScan, Union, lit,
};
use dorsal_exec::{Operation, Order, Term, pace};

use self::fragment::Fragment;
use self::local::{has_subquery, may_be_wide, plain_unnest};
use self::size::Rows;
use crate::rules::before_cut;
use crate::tables::PoolTable;
use crate::temporary::TemporaryTable;
use crate::{Capacity, Host};

pub(crate) struct Cut {
    host: Arc<dyn Host>,
    capacity: Capacity,
}

/// A subplan that has been assigned to subtasks or to the coordinator, with its estimated size.
#[derive(Clone)]
struct Placed {
    place: Place,
    rows: Rows,
}

#[derive(Clone)]
enum Place {
    Subtasks(Box<Fragment>),
    Coordinator(Arc<LogicalPlan>),
}

impl Placed {
    fn spread(fragment: Fragment, rows: Rows) -> Self {
        Self { place: Place::Subtasks(Box::new(fragment)), rows }
    }

    fn gathered(plan: LogicalPlan, rows: Rows) -> Self {
        Self { place: Place::Coordinator(Arc::new(plan)), rows }
    }

    fn fragment(&self) -> Option<&Fragment> {
        match &self.place {
            Place::Subtasks(fragment) => Some(fragment),
            Place::Coordinator(_) => None,
        }
    }
}

impl Cut {
    pub fn new(host: Arc<dyn Host>) -> Result<Self> {
        Ok(Self { capacity: host.capacity()?, host })
    }

    pub fn apply(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        self.gather(self.place(&before_cut(plan.clone())?)?)
    }

    fn place(&self, plan: &LogicalPlan) -> Result<Placed> {
        // DataFusion's visitor grows the stack as needed, which plain recursion would not.
        let mut done = Vec::new();
        plan.visit(&mut Upwards(Vec::new(), |node: &LogicalPlan, parent: Option<&LogicalPlan>| {
            pace::pause()?;
            let inputs = done.split_off(done.len() - node.inputs().len());
            done.push(self.place_node(node, parent, inputs)?);
            Ok(())
        }))?;
        Ok(done.remove(0))
    }

    fn place_node(
        &self,
        plan: &LogicalPlan,
        parent: Option<&LogicalPlan>,
        inputs: Vec<Placed>,
    ) -> Result<Placed> {
        let rows = inputs.iter().map(|input| input.rows).reduce(|a, b| a.with(b, |a, b| a + b));
        let rows = rows.unwrap_or(Rows::UNKNOWN);
        let fragment = inputs.first().and_then(Placed::fragment);
        let (grown, rows) = match plan {
            LogicalPlan::TableScan(scan) => return self.scan(scan),
            LogicalPlan::Aggregate(aggregate) => return self.aggregate(plan, aggregate, parent, &inputs[0]),
            LogicalPlan::Window(window) => return self.window(window, inputs[0].clone()),
            LogicalPlan::Join(join) => return self.join(plan, join, inputs),
            LogicalPlan::AsOfJoin(join) => return self.as_of(plan, join, inputs),
            LogicalPlan::Sort(sort) => return self.sort(plan, sort, inputs),
            LogicalPlan::Limit(limit) => return self.limit(plan, limit, inputs),
            LogicalPlan::Union(union) => (self.union(union, &inputs), rows),
            LogicalPlan::SubqueryAlias(_) => (fragment.map(|fragment| fragment.renamed(plan.schema())), rows),
            LogicalPlan::Filter(filter) if !has_subquery(plan)? => {
                let condition = Term::bind(&filter.predicate, filter.input.schema())?;
                return self.row_by_row(plan, Operation::Filter(condition), inputs, rows.thinned());
            }
            LogicalPlan::Projection(projection) if !has_subquery(plan)? => {
                let terms = bind(&projection.expr, &projection.input)?;
                return self.row_by_row(plan, Operation::Project(terms), inputs, rows);
            }
            LogicalPlan::Unnest(unnest) if let Some(plain) = plain_unnest(unnest) => {
                return self.row_by_row(plan, Operation::Unnest(plain), inputs, Rows::UNKNOWN);
            }
            LogicalPlan::Values(values) => (None, Rows::exactly(values.values.len())),
            LogicalPlan::EmptyRelation(_) => (None, Rows::exactly(1)),
            LogicalPlan::Unnest(_) | LogicalPlan::RecursiveQuery(_) => (None, Rows::UNKNOWN),
            _ => (None, rows),
        };
        match grown {
            Some(fragment) => Ok(Placed::spread(fragment, rows)),
            None => self.keep(plan, inputs, rows),
        }
    }

    /// Places an operator that handles each row by itself, and so can join any fragment.
    fn row_by_row(
        &self,
        plan: &LogicalPlan,
        operation: Operation,
        mut inputs: Vec<Placed>,
        rows: Rows,
    ) -> Result<Placed> {
        if let Some(grown) =
            inputs[0].fragment().and_then(|fragment| fragment.then(operation.clone(), plan.schema()))
        {
            return Ok(Placed::spread(grown, rows));
        }
        match may_be_wide(plan)? {
            true => self.locally(
                operation,
                [(inputs.remove(0), plan.inputs()[0].schema().clone())],
                plan.schema(),
                rows,
            ),
            false => self.keep(plan, inputs, rows),
        }
    }

    fn gather(&self, placed: Placed) -> Result<LogicalPlan> {
        match placed.place {
            Place::Coordinator(plan) => Ok(Arc::unwrap_or_clone(plan)),
            Place::Subtasks(fragment) => fragment.close(self, None),
        }
    }

    fn scan(&self, scan: &TableScan) -> Result<Placed> {
        let provider = source_as_provider(&scan.source)?;
        let Some(table) = provider.downcast_ref::<PoolTable>() else {
            return Ok(Placed::gathered(LogicalPlan::TableScan(scan.clone()), local_rows(&*provider)));
        };
        let view = table.view(scan.projection.as_deref(), &scan.filters)?;
        let rows = view.partitions.iter().flatten().map(|segment| segment.live_rows() as usize).sum();
        Ok(Placed::spread(Fragment::scan(view, &scan.projected_schema), Rows::exactly(rows)))
    }

    fn union(&self, union: &Union, inputs: &[Placed]) -> Option<Fragment> {
        let fragments: Vec<_> = inputs.iter().map(Placed::fragment).collect::<Option<_>>()?;
        let types =
            |schema: &DFSchema| schema.iter().map(|(_, field)| field.data_type().clone()).collect::<Vec<_>>();
        let are_alike = fragments.iter().all(|fragment| types(&fragment.schema) == types(&union.schema));
        let all = are_alike.then(|| Fragment::union(&fragments, &union.schema))?;
        (!all.is_keyed || all.load(&self.capacity).is_some_and(|load| load.fits)).then_some(all)
    }

    /// With a limit of n, each subtask keeps its top n rows, and the coordinator takes the top n of their outputs.
    fn sort(&self, plan: &LogicalPlan, sort: &Sort, mut inputs: Vec<Placed>) -> Result<Placed> {
        let rows = inputs[0].rows.limited(sort.fetch);
        if has_subquery(plan)? || sort.expr.iter().any(|sort| sort.expr.is_volatile()) {
            let expr = with_zeros_tied(&sort.expr, sort.input.schema())?;
            return self.keep(&LogicalPlan::Sort(Sort { expr, ..sort.clone() }), inputs, rows);
        }
        let orders =
            sort.expr.iter().map(|order| Order::bind(order, sort.input.schema())).collect::<Result<_>>()?;
        let operation = match sort.fetch {
            Some(fetch) => Operation::Top(orders, fetch),
            None => Operation::Sort(orders),
        };
        if sort.fetch.is_some() {
            inputs[0].thin(operation.clone());
        }
        self.locally(operation, [(inputs.remove(0), sort.input.schema().clone())], plan.schema(), rows)
    }

    fn limit(&self, plan: &LogicalPlan, limit: &Limit, mut inputs: Vec<Placed>) -> Result<Placed> {
        let mut rows = inputs[0].rows;
        if let (SkipType::Literal(skip), FetchType::Literal(Some(fetch))) =
            (limit.get_skip_type()?, limit.get_fetch_type()?)
        {
            inputs[0].thin(Operation::Limit(skip.saturating_add(fetch)));
            rows = rows.limited(Some(fetch));
        }
        self.keep(plan, inputs, rows)
    }
}

impl Placed {
    /// Makes each subtask drop rows that the coordinator's next operator would drop anyway. No operator may be added to
    /// the fragment afterwards.
    fn thin(&mut self, operation: Operation) {
        if let Some(thinned) = self.fragment().and_then(|fragment| fragment.then(operation, &fragment.schema))
        {
            self.place = Place::Subtasks(Box::new(thinned));
        }
    }
}

fn bind<'a>(exprs: impl IntoIterator<Item = &'a Expr>, input: &LogicalPlan) -> Result<Vec<Term>> {
    exprs.into_iter().map(|expr| Term::bind(expr, input.schema())).collect()
}

/// The rows of a table that lives on the coordinator.
fn local_rows(table: &dyn TableProvider) -> Rows {
    if let Some(temporary) = table.downcast_ref::<TemporaryTable>() {
        return Rows::exactly(temporary.rows());
    }
    let Some(table) = table.downcast_ref::<MemTable>() else { return Rows::UNKNOWN };
    let parts = table.batches.iter().filter_map(|part| part.try_read().ok());
    Rows::exactly(parts.map(|part| part.iter().map(RecordBatch::num_rows).sum::<usize>()).sum())
}

/// DataFusion's sort puts -0 before 0, though they are equal. Adding zero makes both 0.
fn with_zeros_tied(order: &[SortExpr], input: &DFSchema) -> Result<Vec<SortExpr>> {
    let tied = |sort: &SortExpr| match sort.expr.get_type(input)? {
        float if float.is_floating() => {
            Ok(sort.with_expr(sort.expr.clone() + lit(ScalarValue::new_zero(&float)?)))
        }
        _ => Ok(sort.clone()),
    };
    order.iter().map(tied).collect()
}

/// Visits each node after its inputs, together with its parent.
struct Upwards<'a, F>(Vec<&'a LogicalPlan>, F);

impl<'a, F: FnMut(&LogicalPlan, Option<&LogicalPlan>) -> Result<()>> TreeNodeVisitor<'a> for Upwards<'a, F> {
    type Node = LogicalPlan;

    fn f_down(&mut self, node: &'a LogicalPlan) -> Result<TreeNodeRecursion> {
        self.0.push(node);
        Ok(TreeNodeRecursion::Continue)
    }

    fn f_up(&mut self, node: &LogicalPlan) -> Result<TreeNodeRecursion> {
        self.0.pop();
        self.1(node, self.0.last().copied()).map(|()| TreeNodeRecursion::Continue)
    }
}
