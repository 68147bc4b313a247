//! A worker's side of mapReduce and of SQL functions in Python. It has the Python runner start processes, and feeds them the rows of subtasks.
//!
//! The values that `map` and `reduce` give are pickles, which the worker passes on unopened. Only the final value is Arrow.

mod functions;
mod mapper;
mod process;
mod program;

pub(crate) use functions::Functions;
pub(crate) use mapper::{MapReply, MapRunner, RunMap};
pub(crate) use process::{Process, PythonRunner};
pub(crate) use program::{Program, keep_printed};
