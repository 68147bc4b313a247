//! The `dorsal` program as a user runs it, with no cluster.

mod background;
mod backups;
mod formats;
mod loading;
mod resources;
mod run;
mod serve;
mod stopping;
mod support;
mod watch;
