//! Decides which resources show the tables that SQL has made. The commit log is the truth, and these only copy it.

use std::collections::BTreeMap;
use std::sync::Arc;

use dorsal_crds::PartitionTable;
use kube::ResourceExt;

use crate::view::PoolView;

#[derive(Default)]
pub struct Steps {
    /// A resource whose spec is out of date goes too, since the rules for editing a manifest would refuse some changes.
    pub delete: Vec<Arc<PartitionTable>>,
    /// They have no namespace yet.
    pub create: Vec<PartitionTable>,
}

/// `existing` has all of the pool's PartitionTables. While no worker lists the tables, the resources stay as they are.
pub fn steps(existing: &[Arc<PartitionTable>], view: &PoolView) -> Steps {
    let lists = view
        .serving()
        .filter_map(|report| Some((report.holdings.sequence, report.holdings.sql_specs.as_ref()?)));
    let specs = match lists.max_by_key(|(sequence, _)| *sequence) {
        Some((_, specs)) => specs.clone(),
        None if view.pool.is_none() => Arc::default(),
        None => return Steps::default(),
    };
    let wanted = specs.iter().map(|(name, spec)| PartitionTable::describing(name, &view.name, spec.clone()));
    let mut wanted: BTreeMap<_, _> = wanted.map(|resource| (resource.name_any(), resource)).collect();
    let shown = existing.iter().filter(|resource| resource.is_made_in_sql());
    let is_outdated = |resource: &&Arc<PartitionTable>| {
        let is_right = wanted.remove(&resource.name_any()).is_some_and(|wanted| wanted.spec == resource.spec);
        !is_right && resource.metadata.deletion_timestamp.is_none()
    };
    Steps { delete: shown.filter(is_outdated).cloned().collect(), create: wanted.into_values().collect() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{edit_report, from_json, serving_pool, table};

    fn listing(tables: &[(&str, usize)]) -> PoolView {
        let spec = |copies| {
            from_json(
                json!({"columns": [], "partitionBy": [], "sortBy": [], "replicationFactor": copies, "createdBy": "ann"}),
            )
        };
        let (mut view, specs) =
            (serving_pool(2), tables.iter().map(|&(name, copies)| (name.into(), spec(copies))));
        edit_report(&mut view, 0, |report| report.holdings.sql_specs = Some(Arc::new(specs.collect())));
        view
    }

    #[test]
    fn only_a_list_of_the_tables_or_the_loss_of_the_pool_removes_a_resource() {
        let made = steps(&[], &listing(&[("a_b", 2), ("c", 2), ("d", 2)])).create;
        let existing: Vec<_> = made.into_iter().chain([table(2)]).map(Arc::new).collect();
        let names = |view: &PoolView| {
            let Steps { delete, create } = steps(&existing, view);
            let deleted = delete.iter().map(|table| format!("-{}", table.name_any()));
            deleted
                .chain(create.iter().map(|table| format!("+{}", table.name_any())))
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(names(&listing(&[("a_b", 2), ("c", 1), ("e", 2)])), "-c.p -d.p +e.p");
        assert_eq!(names(&serving_pool(2)), "");
        assert_eq!(names(&PoolView { pool: None, ..serving_pool(0) }), "-a-b.p -c.p -d.p");
    }
}
