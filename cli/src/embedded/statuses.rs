//! The statuses of tables and views for `dorsal get`, from the one worker's report.

use dorsal_crds::conditions::{self, Cause, READY};
use dorsal_crds::model::{TableReport, WorkerReport};
use dorsal_crds::{PartitionTable, PartitionTableStatus, View, ViewStatus, pool};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

/// The declared tables, and then those that SQL has made.
pub fn tables(declared: Vec<PartitionTable>, report: &WorkerReport) -> impl Iterator<Item = PartitionTable> {
    let specs = report.holdings.sql_specs.iter().flat_map(|specs| specs.iter());
    let made = specs.map(|(name, spec)| PartitionTable::describing(name, pool::DEFAULT, spec.clone()));
    declared.into_iter().chain(made).map(|table| {
        let reports =
            if table.is_made_in_sql() { &*report.holdings.sql_tables } else { &report.holdings.tables };
        PartitionTable {
            status: reports.get(&table.sql_name()).map(|known| table_status(&table, known)),
            ..table
        }
    })
}

fn table_status(table: &PartitionTable, report: &TableReport) -> PartitionTableStatus {
    let (generation, slots) = (table.metadata.generation.unwrap_or_default(), || report.slots.iter());
    let waiting_key = table.spec.key.as_ref().zip(report.key_violations);
    let problem = (report.conflict.clone().map(|conflict| ("Conflict", conflict)))
        .or(waiting_key.map(|(key, found)| ("DuplicateKeys", key.explain(&table.sql_name(), found))));
    PartitionTableStatus {
        observed_generation: generation,
        conditions: ready_unless(problem, "it can be read and written", generation),
        rows: Some(slots().map(|slot| slot.rows).sum()),
        bytes: Some(slots().map(|slot| slot.bytes).sum()),
        history_bytes: Some(report.history_bytes),
        partitions: Some(slots().map(|slot| slot.partitions).sum()),
        under_replicated: Some(0),
        unavailable: Some(slots().map(|slot| slot.partitions - slot.held_partitions).sum()),
        duplicate_rows: report.key_violations.map(|found| found.duplicate_rows),
        workers: Vec::new(),
    }
}

pub fn view(view: View, report: &WorkerReport) -> View {
    let generation = view.metadata.generation.unwrap_or_default();
    let status = report.views.get(&view.view().name).map(|known| {
        let problem = known.problem.clone().map(|problem| ("InvalidQuery", problem));
        ViewStatus {
            observed_generation: generation,
            conditions: ready_unless(problem, "it can be read", generation),
        }
    });
    View { status, ..view }
}

fn ready_unless(problem: Option<(&str, String)>, all_is_well: &str, generation: i64) -> Vec<Condition> {
    let (reason, message) =
        problem.as_ref().map_or(("Serving", all_is_well), |(reason, message)| (reason, message));
    let mut list = Vec::new();
    conditions::set(
        &mut list,
        READY,
        problem.is_none(),
        Cause { reason, message, generation, now: Timestamp::now() },
    );
    list
}
