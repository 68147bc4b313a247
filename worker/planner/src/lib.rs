//! Runs SQL scripts with DataFusion, and cuts out the parts that can run beside the data.
//!
//! DataFusion optimises a query as if each table were one stream on one machine. The `cut` then
//! moves operators into subtasks only where that cannot change the answer. The rest stays on the
//! coordinator, so a query is correct before it is fast.

mod cut;
mod delete;
mod engine;
mod explain;
mod handover;
mod host;
mod inner_values;
mod map_source;
mod paced;
mod parameters;
mod predicate;
mod prune;
mod query;
mod rules;
mod script;
mod session;
mod spills;
mod stage;
mod tables;
mod windowed;

pub use delete::{MayMatch, ROW_NUMBER};
pub use engine::Engine;
pub use host::{Capacity, Host, SystemTable};
pub use map_source::MapSource;
pub use parameters::Parameters;
pub use predicate::Predicate;
pub use script::Script;
pub use stage::{Piece, Stage, Subtask, TableView, Work};
pub use windowed::Windowed;
