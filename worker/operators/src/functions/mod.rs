//! SQL's functions: DataFusion's, with some added and some corrected.
//!
//! An aggregate keeps DataFusion's name, types and coercions while it is planned. Only when it is
//! about to run does [`Function`] put one of Dorsal's own in its place, if there is one.

mod added;
mod bag;
mod catalogue;
mod checked;
mod frame;
mod function;
mod inputs;
mod kernel;
mod moments;
mod prepared;
mod ranks;
mod summary;

use std::sync::{Arc, LazyLock};

use datafusion::execution::{SessionStateBuilder, SessionStateDefaults, TaskContext};
use datafusion::prelude::SessionConfig;

pub use self::checked::checked;
pub use self::function::Function;
pub use self::ranks::row_number;

/// A session with all the functions. DataFusion's other defaults are file formats and table
/// factories, which SQL must not reach.
pub fn session(config: SessionConfig) -> SessionStateBuilder {
    let mut scalars = SessionStateDefaults::default_scalar_functions();
    scalars.extend(checked::all());
    let aggregates =
        SessionStateDefaults::default_aggregate_functions().into_iter().map(added::with_short_name);
    let windows = SessionStateDefaults::default_window_functions().into_iter().map(ranks::signed);
    SessionStateBuilder::new()
        .with_config(config.set_str("datafusion.execution.time_zone", "UTC"))
        .with_scalar_functions(scalars)
        .with_higher_order_functions(SessionStateDefaults::default_higher_order_functions())
        .with_aggregate_functions(aggregates.chain(added::aggregates()).collect())
        .with_window_functions(windows.chain([added::ema()]).collect())
}

/// Every worker has the same functions, so a plan names them and no more.
pub(crate) fn registry() -> &'static TaskContext {
    static REGISTRY: LazyLock<Arc<TaskContext>> =
        LazyLock::new(|| session(SessionConfig::new()).build().task_ctx());
    &REGISTRY
}
