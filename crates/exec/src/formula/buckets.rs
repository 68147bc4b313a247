//! Evaluates a time bucket, such as `date_trunc('hour', ts)`, on few rows where the times ascend.
//!
//! A bucket never descends as its time ascends. So if two rows of a stretch are in one bucket, so are all between them.

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable};
use dorsal_vector::{Index, Vector, changes, run_ranges};
use itertools::Itertools;

use crate::functions::Bucketing::{Bin, TimeBucket};
use crate::functions::intervals::is_utc;

const PROBE_ROWS: usize = 32;

/// The time that `expr` puts into buckets, if it does. A zone whose clocks go back would break the order.
pub(super) fn time_of<'a>(expr: &'a Expr, input: &DFSchema) -> Option<&'a Expr> {
    let time = match expr {
        Expr::ScalarFunction(call)
            if ["date_trunc", "date_bin", TimeBucket.name(), Bin.name()].contains(&call.name()) =>
        {
            let varying = call.args.iter().filter(|argument| argument.as_literal().is_none());
            varying.exactly_one().ok().filter(|time| call.args.get(1) == Some(time))?
        }
        Expr::Cast(cast) if *cast.field.data_type() == DataType::Date32 => &cast.expr,
        _ => return None,
    };
    let DataType::Timestamp(_, zone) = time.get_type(input).ok()? else { return None };
    is_utc(zone.as_deref()).then_some(time)
}

/// The buckets as runs. `None` if the times are not known to ascend, or the buckets are too short for that to pay.
pub(super) fn as_runs(
    times: &Vector,
    bucket: impl Fn(ArrayRef) -> Result<ArrayRef>,
) -> Result<Option<Vector>> {
    let Some(stretches) = times.stretches().filter(|_| times.rows() > PROBE_ROWS * 8) else {
        return Ok(None);
    };
    let evaluate = |rows: &[u32]| bucket(take(times.values(), &UInt32Array::from(rows.to_vec()), None)?);
    let probes =
        run_ranges(stretches).flat_map(|rows| rows.clone().step_by(PROBE_ROWS).chain([rows.end - 1]));
    let probes: Vec<_> = probes.map(|row| row as u32).dedup().collect();
    let probed = evaluate(&probes)?;
    let differs = changes(&probed)?;
    if probed.null_count() > 0 || differs.count_set_bits() * 2 > probes.len() {
        return Ok(None);
    }
    let mut lasts = vec![0];
    for (pair, differs) in probes.windows(2).zip(&differs) {
        lasts.extend(if differs { pair[0] + 1 } else { pair[1] }..=pair[1]);
    }
    let ends = Index::Runs(lasts.iter().map(|last| last + 1).collect());
    Ok(Some(Vector::new(evaluate(&lasts)?, ends).with_longest_runs()?))
}
