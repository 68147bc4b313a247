//! Carries each row's trace from the stream's source to the end of its query.
//!
//! The trace is the start of the row's window or, with no windows, the row's id. A step that keeps that column anyway,
//! such as `GROUP BY window_start`, is not changed.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{internal_datafusion_err, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::functions::core::coalesce;
use datafusion::logical_expr::expr::GroupingSet;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{
    Aggregate, Distinct, DistinctOn, Expr, JoinType, LogicalPlan, Projection, Union, cast,
};
use dorsal_exec::pace;
use dorsal_storage::ROW_ID_COLUMN;
use itertools::Itertools;

use super::locality::Reach;
use super::origins::{Origin, Origins, WindowKey};
use super::position::Position;
use super::view::{SOURCE, StreamInput, WINDOW_END, WINDOW_START, visible_name};

pub(crate) struct TracedQuery {
    /// It has the query's columns, and then the trace.
    pub plan: LogicalPlan,
    /// For each of the query's columns, the source's column that it copies, if the query never combines rows that
    /// differ in that column.
    pub groups: Vec<Option<String>>,
}

pub(crate) fn traced(query: &LogicalPlan, input: &StreamInput) -> Result<TracedQuery> {
    let reach = match input {
        StreamInput::Rows { .. } => Reach::Row,
        StreamInput::Windows { grid, .. } if grid.lookback > 0 => Reach::Lookback,
        StreamInput::Windows { .. } => Reach::Window,
    };
    let mut tracer = Tracer { input, reach, added: 0 };
    let rows = (tracer.trace(query)?).ok_or_else(|| {
        plan_datafusion_err!("the last query of stream.sql must read the table that it follows")
    })?;
    let rows = tracer.as_before(query, &rows, cast(rows.trace(), DataType::Int64))?;
    let groups = rows.origins.columns[..rows.trace].iter().map(|origin| match origin {
        Origin::Group(column) => Some(column.clone()),
        _ => None,
    });
    Ok(TracedQuery { groups: groups.collect(), plan: rows.plan })
}

pub(crate) fn reads_source(plan: &LogicalPlan) -> Result<bool> {
    let walk = plan.apply_with_subqueries(|node| {
        Ok(if is_source(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    Ok(walk == TreeNodeRecursion::Stop)
}

fn is_source(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::SubqueryAlias(alias) if alias.alias.table() == SOURCE)
}

/// A node that reads the source.
struct Traced {
    plan: LogicalPlan,
    origins: Origins,
    /// The position of the trace among the columns.
    trace: usize,
}

impl Traced {
    /// The columns that `origins` omits at the end are [`Origin::Other`].
    fn new(plan: LogicalPlan, mut columns: Vec<Origin>, trace: usize) -> Self {
        columns.resize(plan.schema().fields().len(), Origin::Other);
        Self { origins: Origins { schema: plan.schema().clone(), columns }, plan, trace }
    }

    fn trace(&self) -> Expr {
        Expr::from(self.plan.schema().qualified_field(self.trace))
    }

    fn is_trace(&self, expr: &Expr) -> bool {
        self.origins.copied(expr) == Some(self.trace)
    }

    fn origins_of<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> Vec<Origin> {
        exprs.into_iter().map(|expr| self.origins.of(expr)).collect()
    }
}

struct Tracer<'a> {
    input: &'a StreamInput,
    reach: Reach,
    /// How many columns have been added, so that each gets its own name.
    added: usize,
}

impl Tracer<'_> {
    /// `None` if the node does not read the source.
    fn trace(&mut self, node: &LogicalPlan) -> Result<Option<Traced>> {
        pace::pause()?;
        if is_source(node) {
            return self.source(node).map(Some);
        }
        node.apply_subqueries(|subquery| match reads_source(subquery)? {
            true => Err(self.reach.refuse("a subquery on the table", "write it as a join on window_start")),
            false => Ok(TreeNodeRecursion::Continue),
        })?;
        let inputs = node.inputs().into_iter().map(|input| self.trace(input)).collect::<Result<Vec<_>>>()?;
        if inputs.iter().all(Option::is_none) {
            return Ok(None);
        }
        Ok(Some(match (node, &inputs[..]) {
            (LogicalPlan::Union(union), _) => self.union(union, &inputs)?,
            (LogicalPlan::Join(_) | LogicalPlan::AsOfJoin(_), [left, right]) => {
                self.join(node, left, right)?
            }
            (_, [Some(input)]) => self.step(node, input)?,
            _ => {
                return Err(self
                    .reach
                    .refuse("a recursive or materialised WITH", "write it as a plain WITH"));
            }
        }))
    }

    fn source(&self, node: &LogicalPlan) -> Result<Traced> {
        let origin = |name: &String| match self.input {
            StreamInput::Rows { .. } => Origin::Other,
            StreamInput::Windows { column, grid, .. } => match name.as_str() {
                WINDOW_START => Origin::Window(WindowKey::Start, Position::within(grid)),
                WINDOW_END => Origin::Window(WindowKey::End, Position::end(grid)),
                _ if *name != visible_name(column) => Origin::Group(name.clone()),
                _ if grid.windows_per_row() > 1 => Origin::Time(None),
                _ => Origin::Window(WindowKey::Time, Position::within(grid)),
            },
        };
        let (schema, trace) =
            (node.schema(), if self.reach == Reach::Row { ROW_ID_COLUMN } else { WINDOW_START });
        let origins = schema.fields().iter().map(|field| origin(field.name())).collect();
        Ok(Traced::new(node.clone(), origins, schema.as_arrow().index_of(trace)?))
    }

    /// A node with one input.
    fn step(&mut self, node: &LogicalPlan, input: &Traced) -> Result<Traced> {
        let same =
            |origins: Origins| Ok(Traced::new(over(node, [Some(input)])?, origins.columns, input.trace));
        match node {
            LogicalPlan::Projection(projection) => self.project(projection.expr.clone(), input),
            LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => same(input.origins.clone()),
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => same(input.origins.clone()),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate, input),
            LogicalPlan::Window(window) => {
                let mut origins = input.origins.clone();
                for expr in &window.window_expr {
                    let Expr::WindowFunction(call) = expr.clone().unalias_nested().data else {
                        return Err(internal_datafusion_err!("{expr} is not a window function"));
                    };
                    self.reach.check_window_function(&call, &input.origins)?;
                    origins = origins.combined_by(&call.params.partition_by);
                }
                same(origins)
            }
            LogicalPlan::Distinct(Distinct::All(own)) => {
                let keys: Vec<_> = own.schema().columns().into_iter().map(Expr::Column).collect();
                self.reach.check_keys("a DISTINCT or UNION", &keys, &input.origins)?;
                same(input.origins.clone())
            }
            LogicalPlan::Distinct(Distinct::On(distinct)) => self.distinct_on(distinct, input),
            LogicalPlan::Unnest(_) => {
                let plan = over(node, [Some(input)])?;
                let places =
                    plan.schema().columns().into_iter().map(|column| input.origins.copied(&column.into()));
                let places: Vec<_> = places.collect();
                let trace = places.iter().position(|&place| place == Some(input.trace));
                let origins = places
                    .iter()
                    .map(|place| place.map_or(Origin::Other, |at| input.origins.columns[at].clone()));
                Ok(Traced::new(
                    plan,
                    origins.collect(),
                    trace.ok_or_else(|| internal_datafusion_err!("no trace"))?,
                ))
            }
            _ => Err(self.reach.refuse(
                "a LIMIT or OFFSET",
                "choose each window's rows with row_number() OVER (PARTITION BY window_start …)",
            )),
        }
    }

    /// The position of the trace among `exprs`, to which it is added if need be.
    fn place_among(&mut self, exprs: &mut Vec<Expr>, input: &Traced) -> usize {
        exprs.iter().position(|expr| input.is_trace(expr)).unwrap_or_else(|| {
            exprs.push(self.named(input.trace()));
            exprs.len() - 1
        })
    }

    fn named(&mut self, trace: Expr) -> Expr {
        self.added += 1;
        trace
            .alias(format!("the window or the row that a stream computed each row from, copy {}", self.added))
    }

    fn project(&mut self, mut exprs: Vec<Expr>, input: &Traced) -> Result<Traced> {
        let trace = self.place_among(&mut exprs, input);
        let origins = input.origins_of(&exprs);
        Ok(Traced::new(
            LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(input.plan.clone()))?),
            origins,
            trace,
        ))
    }

    /// Exactly the columns of `original`, and then `trace`.
    fn as_before(&mut self, original: &LogicalPlan, input: &Traced, trace: Expr) -> Result<Traced> {
        let mut exprs: Vec<_> = original.schema().columns().into_iter().map(Expr::Column).collect();
        exprs.push(self.named(trace));
        let (origins, trace) = (input.origins_of(&exprs), exprs.len() - 1);
        Ok(Traced::new(
            LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(input.plan.clone()))?),
            origins,
            trace,
        ))
    }

    fn aggregate(&mut self, aggregate: &Aggregate, input: &Traced) -> Result<Traced> {
        let (mut sets, has_sets) = match &aggregate.group_expr[..] {
            [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] => (sets.clone(), true),
            [Expr::GroupingSet(_)] => (vec![Vec::new()], true),
            keys => (vec![keys.to_vec()], false),
        };
        for keys in &mut sets {
            self.reach.check_keys("an aggregate", keys, &input.origins)?;
            if !keys.contains(&input.trace()) {
                keys.push(input.trace());
            }
        }
        let keys = if has_sets {
            vec![Expr::GroupingSet(GroupingSet::GroupingSets(sets.clone()))]
        } else {
            sets[0].clone()
        };
        let columns = grouping_set_to_exprlist(&keys)?;
        let trace = columns.iter().position(|key| **key == input.trace()).expect("every set has the trace");
        let origin = |key: &&Expr| match sets.iter().all(|keys| keys.contains(key)) {
            true => input.origins.of(key),
            false => Origin::Other,
        };
        let mut origins: Vec<_> = columns.iter().map(origin).collect();
        let plan = Aggregate::try_new(Arc::new(input.plan.clone()), keys, aggregate.aggr_expr.clone())?;
        let first_result = plan.schema.fields().len() - plan.aggr_expr.len();
        origins.resize(first_result, Origin::Other);
        origins.extend(plan.aggr_expr.iter().zip(&plan.schema.fields()[first_result..]).map(
            |(call, field)| {
                if field.data_type().is_temporal() { input.origins.of(call) } else { Origin::Other }
            },
        ));
        Ok(Traced::new(LogicalPlan::Aggregate(plan), origins, trace))
    }

    fn distinct_on(&mut self, distinct: &DistinctOn, input: &Traced) -> Result<Traced> {
        let DistinctOn { on_expr: keys, mut select_expr, sort_expr, .. } = distinct.clone();
        if !input.origins_of(&keys).iter().any(Origin::is_window) {
            return Err(self
                .reach
                .refuse("a DISTINCT ON that spans windows", "add window_start to its columns"));
        }
        let (trace, origins) =
            (self.place_among(&mut select_expr, input), input.origins.clone().combined_by(&keys));
        let origins = select_expr.iter().map(|expr| origins.of(expr)).collect();
        let distinct = DistinctOn::try_new(keys, select_expr, sort_expr, Arc::new(input.plan.clone()))?;
        Ok(Traced::new(LogicalPlan::Distinct(Distinct::On(distinct)), origins, trace))
    }

    fn union(&mut self, union: &Union, inputs: &[Option<Traced>]) -> Result<Traced> {
        let mut parts = Vec::new();
        for (original, input) in union.inputs.iter().zip(inputs) {
            let refusal = || {
                self.reach
                    .refuse("a UNION with rows that are not the table's", "write those to the output once")
            };
            let input = input.as_ref().ok_or_else(refusal)?;
            parts.push(self.as_before(original, input, input.trace())?);
        }
        let common = |(at, first): (usize, &Origin)| {
            let all = || parts.iter().map(|part| &part.origins.columns[at]);
            match all().all(|origin| origin == first) {
                true => first.clone(),
                false if all().all(Origin::is_time) => {
                    Origin::Time(all().map(Origin::position).all_equal_value().ok().flatten())
                }
                false => Origin::Other,
            }
        };
        let (origins, trace) =
            (parts[0].origins.columns.iter().enumerate().map(common).collect(), parts[0].trace);
        let union =
            Union::try_new_with_loose_types(parts.into_iter().map(|part| Arc::new(part.plan)).collect())?;
        Ok(Traced::new(LogicalPlan::Union(union), origins, trace))
    }

    fn join(&mut self, node: &LogicalPlan, left: &Option<Traced>, right: &Option<Traced>) -> Result<Traced> {
        use JoinType::{
            Full, Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightMark, RightSemi,
        };
        let kind = if let LogicalPlan::Join(join) = node { join.join_type } else { Left };
        if let (Some(left), Some(right)) = (left, right) {
            match node {
                LogicalPlan::Join(join) => self.reach.check_join(join, [&left.origins, &right.origins])?,
                LogicalPlan::AsOfJoin(join) => {
                    self.reach.check_as_of(join, [&left.origins, &right.origins])?
                }
                _ => {}
            }
        }
        let plan = over(node, [left.as_ref(), right.as_ref()])?;
        let (main, other) = match (kind, left, right) {
            (Inner | Left | LeftSemi | LeftAnti | LeftMark, Some(main), other)
            | (Inner | Right | RightSemi | RightAnti | RightMark, other, Some(main))
            | (Full, Some(main), other @ Some(_)) => (main, other.as_ref()),
            _ => {
                return Err(self.reach.refuse(
                    "a join that keeps rows of another table which match no row of this one",
                    "put the followed table on the side that the join keeps",
                ));
            }
        };
        let origin = |column: Expr| match (main.origins.of(&column), other) {
            (own, None) => own,
            (Origin::Other, Some(other)) => other.origins.of(&column).loosened(),
            (own, Some(_)) if kind == Full => own.loosened(),
            (own, Some(_)) => own.ungrouped(),
        };
        let origins = plan.schema().columns().into_iter().map(|column| origin(column.into())).collect();
        let trace = plan.schema().index_of_column(&main.plan.schema().qualified_field(main.trace).into())?;
        let joined = Traced::new(plan, origins, trace);
        match other.filter(|_| kind == Full) {
            Some(other) => self.as_before(node, &joined, coalesce().call(vec![main.trace(), other.trace()])),
            None => Ok(joined),
        }
    }
}

/// The same node, with the traced plans in place of its inputs.
fn over<const N: usize>(node: &LogicalPlan, inputs: [Option<&Traced>; N]) -> Result<LogicalPlan> {
    let mut inputs = inputs.into_iter();
    let replace = |own| Ok(Transformed::yes(inputs.next().flatten().map_or(own, |input| input.plan.clone())));
    node.clone().map_children(replace)?.data.recompute_schema()
}
