//! Leases keep the recent changes of a table readable, so that a subscriber can resume on any worker.
//!
//! While a table has a lease, its commits name the rows that they remove, and the horizon stays behind the lease.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lease {
    pub table: String,
    /// The files of the records after this sequence number are kept.
    pub from: u64,
    pub until: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Leases(BTreeMap<String, Leased>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Leased {
    since: u64,
    leases: Vec<Lease>,
}

impl Leases {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The record since which the table has always had a lease.
    pub fn since(&self, table: &str) -> Option<u64> {
        self.0.get(table).map(|leased| leased.since)
    }

    /// Whether some lease keeps all that `wanted` would.
    pub fn covers(&self, wanted: &Lease) -> bool {
        let mut leases = self.0.get(&wanted.table).into_iter().flat_map(|leased| &leased.leases);
        leases.any(|lease| lease.from <= wanted.from && lease.until >= wanted.until)
    }

    /// The sequence number that the horizon may not pass.
    pub fn oldest(&self, now: Timestamp) -> Option<u64> {
        let leases = self.0.values().flat_map(|leased| &leased.leases);
        leases.filter(|lease| lease.until > now).map(|lease| lease.from).min()
    }

    pub(crate) fn add(&mut self, lease: &Lease, sequence: u64) {
        let first = || Leased { since: sequence, leases: Vec::new() };
        self.0.entry(lease.table.clone()).or_insert_with(first).leases.push(lease.clone());
    }

    pub(crate) fn expire(&mut self, now: Timestamp) {
        self.0.retain(|_, leased| {
            leased.leases.retain(|lease| lease.until > now);
            !leased.leases.is_empty()
        });
    }
}
