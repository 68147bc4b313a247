//! Adds up what the workers report about one table.
//!
//! Reports count partitions per slot and do not name them. The sums are exact when each holder has all of a slot or
//! none of it. Otherwise they assume that different holders lack different partitions.

use std::collections::HashMap;

use dorsal_crds::PartitionTable;
use dorsal_crds::model::{InvalidTable, SlotReport, Table, TableReport, WorkerReport};

use crate::view::PoolView;

#[derive(Debug, Default)]
pub struct Census {
    pub rows: u64,
    pub bytes: u64,
    pub history_bytes: u64,
    pub partitions: u64,
    pub under_replicated: u64,
    pub unavailable: u64,
}

/// The table that the resource declares or shows. A table made in SQL has no revision, here or in reports.
pub fn table_of(resource: &PartitionTable) -> Result<Table, InvalidTable> {
    let table = resource.table()?;
    Ok(if resource.is_made_in_sql() {
        Table { revision: String::new(), dropping: false, ..table }
    } else {
        table
    })
}

/// The worker's report on the table, if it describes the resource's current revision.
pub fn current<'a>(report: &'a WorkerReport, table: &Table) -> Option<&'a TableReport> {
    let reports =
        if table.revision.is_empty() { &*report.holdings.sql_tables } else { &report.holdings.tables };
    reports.get(&table.name).filter(|known| known.revision == table.revision)
}

/// None if no serving worker has reported on the table.
pub fn take(table: &Table, view: &PoolView) -> Option<Census> {
    let placement = view.placement.as_ref()?;
    let accounts: Vec<_> =
        view.serving().filter_map(|report| Some((report, current(report, table)?))).collect();
    let (newest, totals) = accounts.iter().max_by_key(|(report, _)| report.holdings.sequence)?;
    let by_slot: Vec<HashMap<_, _>> = accounts
        .iter()
        .map(|(_, account)| account.slots.iter().map(|slot| (slot.slot, slot)).collect())
        .collect();

    let mut census = Census { history_bytes: totals.history_bytes, ..Census::default() };
    for total in &totals.slots {
        let held_by = |report: &WorkerReport, own: Option<&SlotReport>| {
            let (known, held) = own.map_or((0, 0), |own| (own.partitions, own.held_partitions));
            // An older report cannot list newer partitions. Assume that their assigned holders have them, since writes
            // go to the holders.
            let is_behind = report.holdings.sequence < newest.holdings.sequence;
            let presumed = is_behind && placement.assigns(total.slot, table.replication_factor, &report.id);
            (held + if presumed { total.partitions.saturating_sub(known) } else { 0 }).min(total.partitions)
        };
        let reported = accounts.iter().zip(&by_slot);
        let present: u64 =
            reported.map(|((report, _), slots)| held_by(report, slots.get(&total.slot).copied())).sum();
        let holders =
            placement.holders(total.slot).take(table.replication_factor).map(|at| &placement.members[at]);
        let silent =
            holders.filter(|member| accounts.iter().all(|(report, _)| report.id != member.id)).count();
        let wanted = table.replication_factor.saturating_sub(silent) as u64 * total.partitions;

        census.rows += total.rows;
        census.bytes += total.bytes;
        census.partitions += total.partitions;
        census.under_replicated += wanted.saturating_sub(present).min(total.partitions);
        census.unavailable += total.partitions.saturating_sub(present);
    }
    Some(census)
}
