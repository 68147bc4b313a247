//! Loads: rows that a client uploads, or files that a Job reads from a source.
//!
//! Either way the rows first become segments. One commit then records the load's id, deletes the rows that the load
//! replaces, and adds the new segments.

mod creation;
mod file;
mod file_subtasks;
mod from_source;
mod loading;
mod upload;

pub(crate) use file::FileLoader;
pub(crate) use from_source::SourceLoader;
pub(crate) use loading::Loading;
pub(crate) use upload::{Uploads, load_within};
