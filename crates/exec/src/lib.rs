//! The execution engine: the operators that subtasks run, and the SQL functions that Dorsal adds or corrects.
//!
//! A subtask is the part of a query that a worker runs on its own data. The coordinator uses the same operators for
//! most of its own part. They work on [encoded columns](dorsal_vector), and DataFusion evaluates their scalar
//! expressions.
//!
//! - `plan`, `term` and `codec` define the serialisable plan: a tree of [`Step`]s whose expressions are [`Term`]s.
//!   `properties` says whether a plan may run again, or on parts of its input.
//! - `compile` turns that plan into a [`Pipeline`], which reads its rows from a [`Source`].
//! - `filter`, `aggregate`, `sort`, `leading`, `window`, `join` and `unnest` are the operators. `operator` defines what they
//!   have in common, and they all put rows that do not fit in memory in [`spill`].
//! - [`exchange`] deals a subtask's output into partitions for the next stage.
//! - `formula` evaluates expressions on encoded columns.
//! - [`functions`] defines the scalar, aggregate and window functions.
//! - [`pace`] makes an operator yield its thread when its time slice ends.
//!
//! Invariant: operators choose their fast paths from the rows that they see, not from the planner's estimates of order
//! or size. A sort detects that its input is already in order, and a hash join finds its smaller side. So a wrong
//! estimate cannot cause a wrong answer.

mod aggregate;
mod chunks;
mod codec;
mod compile;
pub mod exchange;
mod filter;
mod formula;
pub mod functions;
mod groups;
mod join;
mod leading;
mod operator;
pub mod pace;
mod pipeline;
mod plan;
mod properties;
pub mod python;
mod schema_bytes;
mod sort;
pub mod spill;
mod term;
mod unnest;
mod window;

pub use chunks::{Chunks, paced};
pub use formula::guarded;
pub use join::{build_bytes, builds_no_pairs};
pub use operator::Source;
pub use pipeline::Pipeline;
pub use plan::{AsOf, Band, Inequality, Join, Leading, Operation, Plan, Routing, Step, Unnest};
pub use properties::{Repeats, is_preserved, needs_match, shown};
pub use term::{Order, Term};
