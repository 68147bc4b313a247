//! Places window functions. They run in subtasks if each window partition lies within one subtask, or an exchange can
//! make it so.

use std::sync::Arc;

use datafusion::common::{DFSchema, DFSchemaRef, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, SortExpr, Window};
use dorsal_exec::{Operation, Order, Term};
use itertools::Itertools;

use super::closing::Load;
use super::fragment::Fragment;
use super::{Cut, Place, Placed};

impl Cut {
    pub(super) fn window(&self, window: &Window, mut placed: Placed) -> Result<Place> {
        let calls = window.window_expr.iter().map(|expr| match expr.clone().unalias_nested().data {
            Expr::WindowFunction(call) => Ok(call),
            other => internal_err!("{other} is not a window function"),
        });
        let (calls, mut input): (Vec<_>, _) = (calls.try_collect()?, window.input.schema().clone());
        for alike in calls.chunk_by(|a, b| {
            (&a.params.partition_by, &a.params.order_by) == (&b.params.partition_by, &b.params.order_by)
        }) {
            let fields = window.schema.iter().take(input.fields().len() + alike.len());
            let fields = fields.map(|(table, field)| (table.cloned(), field.clone())).collect();
            let output = Arc::new(DFSchema::new_with_metadata(fields, window.schema.metadata().clone())?);
            let terms = alike.iter().map(|call| Term::bind(&Expr::WindowFunction(call.clone()), &input));
            let (over, operation) = (&alike[0].params, Operation::Window(terms.try_collect()?));
            placed = placed.at(self.over(
                &placed,
                &over.partition_by,
                &over.order_by,
                operation,
                [&input, &output],
            )?);
            input = output;
        }
        Ok(placed.place)
    }

    fn over(
        &self,
        placed: &Placed,
        partition_by: &[Expr],
        order_by: &[SortExpr],
        operation: Operation,
        [input, output]: [&DFSchemaRef; 2],
    ) -> Result<Place> {
        let keys = partition_by.iter().filter(|key| key.as_literal().is_none()).cloned().collect_vec();
        let order = keys.iter().map(|key| key.clone().sort(true, false)).chain(order_by.iter().cloned());
        let order = order.filter(|sort| sort.expr.as_literal().is_none());
        let orders: Vec<_> = order.map(|sort| Order::bind(&sort, input)).try_collect()?;
        let fits = |load: &Load| load.fits || load.is_balanced;
        if let Some(together) = self.together(placed, &keys, input, fits)?
            && let Some(sorted) = thinned_again(together).then(Operation::Sort(orders.clone()), input)
            && let Some(grown) = sorted.then(operation.clone(), output)
        {
            return Ok(grown.into());
        }
        let sorted = placed.at(self.sorted(placed.clone(), orders, input)?);
        self.locally(operation, [(sorted, input.clone())], output)
    }
}

/// A subtask sees few rows of each key before an exchange, and all of them after it. So it can drop more there.
fn thinned_again(fragment: Fragment) -> Fragment {
    let again = match (&fragment.step.operation, &fragment.exchanges[..]) {
        (Operation::Read(_), [exchange]) => Some(&exchange.producer.step.operation),
        _ => None,
    };
    let again = again.filter(|operation| matches!(operation, Operation::Leading(_)));
    again.and_then(|leading| fragment.then(leading.clone(), &fragment.schema)).unwrap_or(fragment)
}
