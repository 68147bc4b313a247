//! The SQL functions: DataFusion's set, with additions and corrections.
//!
//! During planning, an aggregate keeps DataFusion's name, types and coercions. Just before execution, [`Function`]
//! substitutes Dorsal's implementation if there is one.

mod added;
pub mod assignment;
mod bag;
mod bucketing;
mod buffered;
pub mod chain;
mod checked;
pub mod coalesce;
pub mod comparing;
pub mod decimals;
pub mod edit_distance;
mod elapsed;
mod exponential;
mod frame;
mod frequencies;
mod function;
mod grid;
pub mod growth;
mod inputs;
mod internal;
pub mod intervals;
mod kernel;
pub mod matching;
mod moments;
mod moving_percentile;
mod one_group;
pub mod pivoting;
mod prepared;
mod product;
mod python;
mod refill;
mod registry;
pub mod rounding;
pub mod scalars;
mod shape;
pub mod single;
mod statistics;
mod summary;
mod time_weighted;
mod tree;
pub mod window_bounds;
mod windows;

use std::sync::{Arc, LazyLock};

use datafusion::execution::{SessionStateBuilder, SessionStateDefaults, TaskContext};
use datafusion::logical_expr::ScalarUDF;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::prelude::SessionConfig;

pub use self::added::{decimal_mean, first_value};
pub use self::bucketing::Bucketing;
pub use self::checked::checked;
pub use self::exponential::is_exponential;
pub use self::function::Function;
pub(crate) use self::function::Tally;
pub use self::internal::Internal;
pub(crate) use self::kernel::{Kernel, RangeStates};
pub use self::registry::percentile_of_floats;
pub use self::windows::{row_number, window_function};

/// Builds a session with all the functions. It omits DataFusion's other defaults (file formats and table factories),
/// which SQL must not reach.
pub fn session(config: SessionConfig) -> SessionStateBuilder {
    let mut scalars = SessionStateDefaults::default_scalar_functions();
    // Only DataFusion's own file scans can evaluate these.
    scalars.retain(|function| !["file_row_index", "input_file_name"].contains(&function.name()));
    let scalars =
        scalars.into_iter().map(growth::guarded).map(coalesce::without_blowup).chain(planner_scalars());
    let scalars = scalars
        .chain(scalars::all().map(Internal::udf))
        .chain([Bucketing::TimeBucket, Bucketing::GapFill].map(Bucketing::function));
    let aggregates = SessionStateDefaults::default_aggregate_functions()
        .into_iter()
        .map(added::with_short_name)
        .map(elapsed::widened);
    SessionStateBuilder::new()
        .with_config(config.set_str("datafusion.execution.time_zone", "UTC"))
        .with_scalar_functions(scalars.collect())
        .with_higher_order_functions(SessionStateDefaults::default_higher_order_functions())
        .with_window_functions(windows::all().chain(exponential::all()).collect())
        .with_aggregate_functions(
            aggregates.chain(added::aggregates()).chain(statistics::all()).chain([decimal_mean()]).collect(),
        )
}

/// The scalar functions that the planner puts into a query, and that users have no reason to call.
pub fn planner_scalars() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let internal = [
        &comparing::ALL[..],
        &intervals::ALL,
        &rounding::ALL,
        &[decimals::QUOTIENT, edit_distance::EDIT_DISTANCE, matching::MATCH_GROUPS, single::ONLY_VALUE],
        &[window_bounds::WINDOW_BOUND, pivoting::PIVOT_ORDER, pivoting::PIVOT_CELL],
    ];
    checked::all().chain([chain::function()]).chain(internal.concat().into_iter().map(Internal::udf)).chain([
        assignment::function(),
        Bucketing::Bin.function(),
        Bucketing::BinsBetween.function(),
    ])
}

/// The function registry. Every worker has the same functions, so a plan refers to them by name alone.
pub(crate) fn registry() -> &'static TaskContext {
    static REGISTRY: LazyLock<Arc<TaskContext>> =
        LazyLock::new(|| session(SessionConfig::new()).build().task_ctx());
    &REGISTRY
}

pub(crate) static PROPERTIES: LazyLock<ExecutionProps> = LazyLock::new(|| {
    let mut properties = ExecutionProps::new();
    properties.config_options = Some(registry().session_config().options().clone());
    properties
});
