//! Places a sort. A large one deals its rows into ranges, each of which one subtask sorts.

use datafusion::common::{DFSchema, DFSchemaRef, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{ExprSchemable, LogicalPlan, Sort, SortExpr, lit};
use dorsal_exec::{Operation, Order, Routing};

use super::fragment::Fragment;
use super::local::has_subquery;
use super::subtasks::is_plain_scan;
use super::{Cut, Place, Placed};

/// Up to this limit, keeping each subtask's top rows is cheaper than any exchange.
const SMALL_LIMIT: usize = 1000;

impl Cut {
    /// With a small limit of n, each subtask keeps its top n rows, and the coordinator takes the top n of their outputs.
    pub(super) fn sort(&self, plan: &LogicalPlan, sort: &Sort, mut input: Placed) -> Result<Place> {
        let schema = sort.input.schema();
        if has_subquery(plan)? || sort.expr.iter().any(|sort| sort.expr.is_volatile()) {
            let expr = with_zeros_tied(&sort.expr, schema)?;
            return self.keep(&LogicalPlan::Sort(Sort { expr, ..sort.clone() }), vec![input]);
        }
        let orders = sort.expr.iter().map(|order| Order::bind(order, schema)).collect::<Result<Vec<_>>>()?;
        let Some(fetch) = sort.fetch else { return self.sorted(input, orders, schema) };
        if fetch > SMALL_LIMIT
            && self.is_large(fetch as f64)
            && let Some(ranges) = self.sorted_ranges(&input, &orders)
        {
            return self.locally(Operation::Limit(fetch), [(input.at(ranges), schema.clone())], schema);
        }
        input.thin(Operation::Top(orders.clone(), fetch));
        self.locally(Operation::Top(orders, fetch), [(input, schema.clone())], schema)
    }

    /// The sorted rows, on the coordinator. Later operators stay there too, since they may rely on the order.
    pub(super) fn sorted(&self, input: Placed, orders: Vec<Order>, schema: &DFSchemaRef) -> Result<Place> {
        match self.sorted_ranges(&input, &orders) {
            Some(ranges) => Ok(ranges.renamed(schema).close(self, None)?.into()),
            None => self.locally(Operation::Sort(orders), [(input, schema.clone())], schema),
        }
    }

    /// The bounds of the ranges come from a sample, which reads the input once more. So an input that is costly to
    /// compute is stored first.
    fn sorted_ranges(&self, input: &Placed, orders: &[Order]) -> Option<Fragment> {
        let rows = input.estimate.rows.likely;
        let mut fragment = input.fragment().filter(|_| self.is_large(rows) && !orders.is_empty())?.clone();
        if !is_plain_scan(&fragment.step) {
            fragment = fragment.exchanged(Routing::Any, rows)?;
        }
        fragment
            .exchanged(Routing::Range(orders.to_vec()), rows)?
            .then(Operation::Sort(orders.to_vec()), &fragment.schema)
    }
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
