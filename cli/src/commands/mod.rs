//! The commands that are clients of a pool.

pub mod cancel;
pub mod jobs;
pub mod load;
pub mod logs;
mod reading;
pub mod resources;
pub mod result;
pub mod schema;
pub mod sql;
pub mod token;
pub mod trigger;
pub mod watch;
