//! Places window functions. They run in subtasks if each window partition lies within one subtask, unless one large
//! subtask would have most of the rows.

use std::sync::Arc;

use datafusion::common::{DFSchema, DFSchemaRef, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, SortExpr, Window};
use dorsal_exec::{Operation, Order, Term};
use itertools::Itertools;

use super::{Cut, Placed, keys};

impl Cut {
    pub(super) fn window(&self, window: &Window, mut placed: Placed) -> Result<Placed> {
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
            placed = self.over(placed, &over.partition_by, &over.order_by, operation, [&input, &output])?;
            input = output;
        }
        Ok(placed)
    }

    fn over(
        &self,
        placed: Placed,
        partition_by: &[Expr],
        order_by: &[SortExpr],
        operation: Operation,
        [input, output]: [&DFSchemaRef; 2],
    ) -> Result<Placed> {
        let order =
            partition_by.iter().map(|key| key.clone().sort(true, false)).chain(order_by.iter().cloned());
        let order: Vec<_> = order.filter(|sort| !matches!(sort.expr, Expr::Literal(..))).collect();
        let sort = Operation::Sort(order.iter().map(|sort| Order::bind(sort, input)).try_collect()?);
        let columns = partition_by.iter().filter_map(|key| keys::column(key, input)).collect();
        let grouped = placed.fragment().map(|fragment| fragment.grouped_by(&columns));
        let fitting = grouped
            .filter(|grouped| grouped.load(&self.capacity).is_some_and(|load| load.fits || load.is_balanced));
        let rows = placed.rows;
        if let Some(grown) =
            fitting.and_then(|fragment| fragment.then(sort.clone(), input)?.then(operation.clone(), output))
        {
            return Ok(Placed::spread(grown, rows));
        }
        let sorted = self.locally(sort, [(placed, input.clone())], input, rows)?;
        self.locally(operation, [(sorted, input.clone())], output, rows)
    }
}
