//! Decides whether a table has the finalizer that holds its deletion until the rows are gone.

use dorsal_crds::{DeletionPolicy, PartitionTable};
use kube::ResourceExt;

use super::census::current;
use crate::view::PoolView;

const FINALIZER: &str = "dorsal.dev/delete-rows";

/// All the finalizers that the table should have, if they differ from those that it has.
pub fn finalizers(resource: &PartitionTable, view: &PoolView) -> Option<Vec<String>> {
    let has = resource.finalizers().iter().any(|finalizer| finalizer == FINALIZER);
    let wants = resource.spec.deletion_policy == DeletionPolicy::Delete
        && !resource.is_made_in_sql()
        && (resource.metadata.deletion_timestamp.is_none() || has && awaits_workers(resource, view));
    (has != wants).then(|| others(resource).into_iter().chain(wants.then(|| FINALIZER.into())).collect())
}

/// The finalizers that are not Dorsal's.
pub fn others(resource: &PartitionTable) -> Vec<String> {
    resource.finalizers().iter().filter(|finalizer| *finalizer != FINALIZER).cloned().collect()
}

/// Whether the deletion must wait for the workers to drop the rows. Without a pool no worker can do that, and waiting
/// would block the deletion of the namespace.
fn awaits_workers(resource: &PartitionTable, view: &PoolView) -> bool {
    let is_dropped =
        |table| view.serving().any(|report| current(report, &table).is_some_and(|known| known.dropped));
    view.pool.is_some() && resource.table().is_ok_and(|table| !is_dropped(table))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;
    use crate::fixtures::{edit_report, serving_pool, table, table_report};

    #[test]
    fn only_a_table_that_deletes_its_rows_is_held_and_only_until_they_are_gone() {
        let (mut table, mut view) = (table(2), serving_pool(2));
        table.finalizers_mut().push("other".into());
        assert_eq!(finalizers(&table, &view), None);
        table.spec.deletion_policy = DeletionPolicy::Delete;
        table.metadata.finalizers = finalizers(&table, &view);
        assert_eq!(table.finalizers(), ["other", FINALIZER]);

        table.metadata.deletion_timestamp = Some(Time(jiff::Timestamp::UNIX_EPOCH));
        assert_eq!(finalizers(&table, &view), None);
        assert_eq!(finalizers(&table, &PoolView { pool: None, ..view.clone() }).unwrap(), ["other"]);
        let mut dropped = table_report(None, Vec::new());
        dropped.dropped = true;
        edit_report(&mut view, 1, |report| drop(report.holdings.tables.insert("my_table".into(), dropped)));
        assert_eq!(finalizers(&table, &view).unwrap(), ["other"]);
    }
}
