//! Several real workers in one process, talking mutual TLS over loopback.

mod access;
mod careless;
mod commits;
mod compaction;
mod deletes;
mod failover;
mod flight_sql;
mod jobs;
mod load_jobs;
mod loads;
mod memory;
mod metrics;
mod parameters;
mod plans;
mod pruning;
mod queries;
mod repeats;
mod retention;
mod scripts;
mod slt;
mod spilling;
mod stopping;
mod streams;
mod support;
mod upgrades;
mod user_limits;
