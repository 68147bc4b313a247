//! Several real workers in one process, talking mutual TLS over loopback.

mod access;
mod commits;
mod deletes;
mod failover;
mod generated;
mod jobs;
mod loads;
mod memory;
mod metrics;
mod plans;
mod queries;
mod scripts;
mod slt;
mod stopping;
mod support;
