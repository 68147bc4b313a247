//! The cut: splits a plan into fragments that run in subtasks, and a remainder that runs on the coordinator.
//!
//! A fragment starts as a scan. It absorbs the operators above it for as long as running them separately on each
//! partition, or each slot, gives the correct result. An operator that needs other rows together starts a new
//! fragment, which reads the old one through an *exchange*, or goes to the coordinator if its input is small.
//! `docs/sql.md` lists the conditions for each operator.

mod aggregates;
mod band;
mod closing;
mod distances;
mod fragment;
mod guards;
mod holistic;
mod joins;
mod keys;
mod leading;
mod local;
mod pairing;
mod reader;
mod sorts;
mod subtasks;
mod time_groups;
mod together;
mod whole;
mod windows;

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, FetchType, Limit, LogicalPlan, SkipType, TableScan, Union};
use dorsal_exec::{Operation, Routing, Term};
use itertools::Itertools;

use self::fragment::Fragment;
use self::local::{has_subquery, is_band, may_be_wide, plain_unnest};
use crate::estimate::Estimate;
use crate::rules::before_cut;
use crate::tables::PoolTable;
use crate::walk::bottom_up;
use crate::{Capacity, Host};

pub(crate) struct Cut {
    host: Arc<dyn Host>,
    capacity: Capacity,
}

/// A subplan that has been assigned to subtasks or to the coordinator, with its estimated size.
#[derive(Clone)]
struct Placed {
    place: Place,
    estimate: Estimate,
}

#[derive(Clone)]
enum Place {
    Subtasks(Box<Fragment>),
    Coordinator(Arc<LogicalPlan>),
}

impl From<Fragment> for Place {
    fn from(fragment: Fragment) -> Self {
        Self::Subtasks(Box::new(fragment))
    }
}

impl From<LogicalPlan> for Place {
    fn from(plan: LogicalPlan) -> Self {
        Self::Coordinator(Arc::new(plan))
    }
}

impl Placed {
    fn fragment(&self) -> Option<&Fragment> {
        match &self.place {
            Place::Subtasks(fragment) => Some(fragment),
            Place::Coordinator(_) => None,
        }
    }

    /// The same estimate, for rows that are now in another place.
    fn at(&self, place: impl Into<Place>) -> Self {
        Self { place: place.into(), estimate: self.estimate.clone() }
    }

    /// Makes each subtask drop rows that the next operator would drop anyway. After a limit, or a partial aggregate, no
    /// operator may be added to the fragment.
    fn thin(&mut self, operation: Operation) {
        if let Some(thinned) = self.fragment().and_then(|fragment| fragment.then(operation, &fragment.schema))
        {
            self.place = thinned.into();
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
        bottom_up(plan, |node, ancestors, inputs| self.place_node(node, ancestors, inputs))
    }

    fn place_node(
        &self,
        plan: &LogicalPlan,
        ancestors: &[&LogicalPlan],
        mut inputs: Vec<Placed>,
    ) -> Result<Placed> {
        let estimate = Estimate::of_node(plan, &inputs.iter().map(|input| &input.estimate).collect_vec());
        if let Some(leading) = leading::rows_that_matter(plan, ancestors)? {
            inputs[0].thin(Operation::Leading(leading));
        }
        let place = match plan {
            LogicalPlan::TableScan(scan) => return self.scan(scan),
            LogicalPlan::Aggregate(aggregate) => {
                self.aggregate(plan, aggregate, ancestors, &inputs[0], estimate.rows)?
            }
            LogicalPlan::Window(window) => self.window(window, inputs.remove(0))?,
            LogicalPlan::Join(join) => self.join(plan, join, inputs, estimate.rows)?,
            LogicalPlan::AsOfJoin(join) => self.as_of(plan, join, inputs)?,
            LogicalPlan::Sort(sort) => self.sort(plan, sort, inputs.remove(0))?,
            LogicalPlan::Limit(limit) => self.limit(plan, limit, inputs)?,
            LogicalPlan::Union(union) if let Some(all) = self.union(union, &inputs, &estimate) => all.into(),
            LogicalPlan::SubqueryAlias(_) if let Some(fragment) = inputs[0].fragment() => {
                fragment.renamed(plan.schema()).into()
            }
            LogicalPlan::SubqueryAlias(_) if is_band(&inputs[0]) => {
                self.row_by_row(plan, all_columns(plan), inputs)?
            }
            LogicalPlan::Filter(filter) if !has_subquery(plan)? => {
                let condition = Term::bind(&filter.predicate, filter.input.schema())?;
                self.row_by_row(plan, Operation::Filter(condition), inputs)?
            }
            LogicalPlan::Projection(projection) if !has_subquery(plan)? => {
                self.row_by_row(plan, Operation::Project(bind(&projection.expr, &projection.input)?), inputs)?
            }
            LogicalPlan::Unnest(unnest) if let Some(plain) = plain_unnest(unnest) => {
                self.row_by_row(plan, Operation::Unnest(plain), inputs)?
            }
            _ => self.keep(plan, inputs)?,
        };
        Ok(Placed { place, estimate })
    }

    /// Whether this many rows are worth an exchange. Fewer are handled sooner by one thread on the coordinator.
    fn is_large(&self, rows: f64) -> bool {
        rows >= self.capacity.exchange_rows as f64
    }

    /// Places an operator that handles each row by itself, and so can join any fragment.
    fn row_by_row(&self, plan: &LogicalPlan, operation: Operation, mut inputs: Vec<Placed>) -> Result<Place> {
        if let Some(grown) =
            inputs[0].fragment().and_then(|fragment| fragment.then(operation.clone(), plan.schema()))
        {
            return Ok(grown.into());
        }
        match is_band(&inputs[0]) || may_be_wide(plan)? {
            true => self.locally(
                operation,
                [(inputs.remove(0), plan.inputs()[0].schema().clone())],
                plan.schema(),
            ),
            false => self.keep(plan, inputs),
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
            let place = LogicalPlan::TableScan(scan.clone()).into();
            return Ok(Placed { place, estimate: Estimate::of_local(&*provider) });
        };
        let view = table.view(scan.projection.as_deref(), &scan.filters)?;
        Ok(Placed {
            estimate: Estimate::of_view(&view),
            place: Fragment::scan(view, &scan.projected_schema).into(),
        })
    }

    /// Branches that cannot share their subtasks each end in an exchange, which the union reads.
    fn union(&self, union: &Union, inputs: &[Placed], estimate: &Estimate) -> Option<Fragment> {
        let fragments: Vec<_> = inputs.iter().map(Placed::fragment).collect::<Option<_>>()?;
        let types =
            |schema: &DFSchema| schema.iter().map(|(_, field)| field.data_type().clone()).collect_vec();
        if fragments.iter().any(|fragment| types(&fragment.schema) != types(&union.schema)) {
            return None;
        }
        if fragments.iter().all(|fragment| fragment.reads_tables()) {
            let all = Fragment::union(&fragments, &union.schema);
            if !all.is_keyed || all.load(&self.capacity).is_some_and(|load| load.fits) {
                return Some(all);
            }
        }
        let rows = Some(estimate.rows.likely).filter(|&rows| self.is_large(rows))?;
        let read = fragments.iter().map(|fragment| fragment.exchanged(Routing::Any, rows));
        Some(Fragment::union(&read.collect::<Option<Vec<_>>>()?.iter().collect_vec(), &union.schema))
    }

    fn limit(&self, plan: &LogicalPlan, limit: &Limit, mut inputs: Vec<Placed>) -> Result<Place> {
        if let (SkipType::Literal(skip), FetchType::Literal(Some(fetch))) =
            (limit.get_skip_type()?, limit.get_fetch_type()?)
        {
            inputs[0].thin(Operation::Limit(skip.saturating_add(fetch)));
        }
        self.keep(plan, inputs)
    }
}

fn all_columns(plan: &LogicalPlan) -> Operation {
    Operation::Project(
        plan.schema().fields().iter().enumerate().map(|(at, field)| Term::column(field.name(), at)).collect(),
    )
}

fn bind<'a>(exprs: impl IntoIterator<Item = &'a Expr>, input: &LogicalPlan) -> Result<Vec<Term>> {
    exprs.into_iter().map(|expr| Term::bind(expr, input.schema())).collect()
}
