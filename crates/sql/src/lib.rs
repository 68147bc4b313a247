//! Parses, checks, plans and runs SQL scripts, on the worker that coordinates a job.
//!
//! DataFusion optimises a query as if each table were one stream on one machine. The *cut* then moves operators into
//! *subtasks*, which run on the workers that hold the data. The modules, in the order that a query meets them:
//!
//! - `script` and `syntax` parse the text into a [`Script`], and refuse unsupported statements and clauses. `prepared`
//!   and `parameters` bind parameter values.
//! - `definitions` reads the statements that create, alter and drop tables and views, and prints them again.
//!   `functions` reads those that define a function in Python.
//! - `engine` configures DataFusion as an [`Engine`], and `session` runs a script's statements in order.
//! - `literal_rows` takes an `INSERT` of plain literals past the planner.
//! - `corrections` turns a `DELETE`, `UPDATE` or `MERGE` into a query.
//! - `open_pivots` reads the values of a `PIVOT` whose columns come from the data.
//! - `stream` adapts a stream's query, so that its rows can be replaced.
//! - `bind` resolves names and types, and builds the logical plan. `namespace` finds the tables and views,
//!   which `tables`, `temporary` and `schemas` supply, now or at an earlier `moment`.
//! - `rules` rewrites the plan wherever DataFusion alone would answer wrongly.
//! - `query` drives optimisation and physical planning, and `planning` keeps that work within the job's share.
//! - `prune` and `preimage` prune partitions and segments.
//! - `estimate` judges each operator's size from the segments that are left, and `joins` orders the joins by that.
//! - `cut` divides the plan into [`Stage`]s of subtasks, and `handover` connects them to DataFusion's plan.
//! - `host` defines [`Host`], the trait through which this crate reads tables, runs stages and writes rows.
//!
//! Invariant: the plan is correct before the cut, and the cut moves an operator only where that cannot change the
//! answer. Every other operator stays on the coordinator.

mod bind;
mod bound_values;
mod corrections;
mod cut;
mod definitions;
mod description;
mod digits;
mod engine;
mod estimate;
mod explain;
#[cfg(test)]
mod function_list;
mod functions;
mod handover;
mod host;
mod joins;
mod literal_rows;
mod map_source;
mod markers;
mod materialised;
mod moment;
mod namespace;
mod open_pivots;
mod paced;
mod parameter_types;
mod parameters;
mod planning;
mod predicate;
mod preimage;
mod prepared;
mod prune;
mod query;
mod rules;
mod schemas;
mod script;
mod session;
mod show;
mod stage;
mod stream;
mod syntax;
mod system;
mod tables;
mod temporary;
mod walk;

pub use definitions::{MANIFEST_COLUMN, STATEMENT_COLUMN};
pub use description::Description;
pub use engine::Engine;
pub use functions::defines_python;
pub use host::{
    Action, Capacity, Holder, Host, MayMatch, Names, NewTable, PastTable, ROW_ID, ROW_NUMBER, RowSource,
    TableRead,
};
pub use parameters::Parameters;
pub use predicate::Predicate;
pub use prepared::Prepared;
pub use schemas::{CATALOG, Listed, PUBLIC, SCHEMAS};
pub use script::{Script, only_reads};
pub use stage::{Piece, Stage, Stages, Subtask, TableView, Work};
pub use stream::{Region, StreamInput, StreamView};
pub use syntax::MAX_SCRIPT_BYTES;
pub use system::SystemTable;
