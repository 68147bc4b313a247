//! The rows of `system.replicas`: each worker's copy of each partition.

use std::sync::Arc;

use dorsal_cluster::{Call, Membership, Message, Router};
use dorsal_error::{Failure, Result};
use dorsal_runtime::{Disk, MemoryBudget};
use dorsal_storage::{Catalog, Volume};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::tables::{TableRegistry, Tables};

/// Asks for each partition that the worker holds, or should hold.
#[derive(Serialize, Deserialize)]
struct ListReplicas;

impl Call for ListReplicas {
    type Reply = Vec<Replica>;
    const METHOD: &'static str = "ListReplicas";
}

/// This worker's copy of one partition. It counts the segments that are here.
#[derive(Serialize, Deserialize)]
struct Replica {
    pub table: String,
    pub partition: String,
    pub whole: bool,
    pub rows: u64,
    pub bytes: u64,
    pub cached_bytes: u64,
}

/// Answers [`ListReplicas`].
pub(crate) struct ReplicaLister {
    pub membership: Arc<Membership>,
    pub tables: TableRegistry,
    pub budget: Arc<MemoryBudget>,
    pub disk: Disk,
}

impl ReplicaLister {
    pub fn serve(self, router: &Router) -> Arc<Self> {
        let lister = Arc::new(self);
        router.unary(&lister, |lister, _: Message<ListReplicas>| async move { lister.list().await });
        lister
    }

    /// It visits every segment, so it stays off the network's threads.
    async fn list(&self) -> Result<Vec<Replica>> {
        let (pool, tables, budget) = (self.membership.pool()?, self.tables.current(), self.budget.clone());
        let list = move |volume: &Volume| {
            let (catalog, mut replicas) = (volume.log.snapshot(), Vec::new());
            for table in tables.all(&catalog) {
                for (key, segments, slot) in table.partitions(&catalog, &pool.placement) {
                    let held: Vec<_> =
                        segments.iter().filter(|segment| volume.files.has(segment.file.id)).collect();
                    if !held.is_empty() || pool.placement.assigns(slot, table.replication_factor, &volume.id)
                    {
                        replicas.push(Replica {
                            table: table.name.clone(),
                            partition: table.layout.partitioner().display(key),
                            whole: held.len() == segments.len(),
                            rows: held.iter().map(|segment| segment.live_rows()).sum(),
                            bytes: held.iter().map(|segment| segment.file.bytes).sum(),
                            cached_bytes: held.iter().map(|segment| budget.cache.bytes_of(segment)).sum(),
                        });
                    }
                }
            }
            Ok::<_, Failure>(replicas)
        };
        self.disk.run(list).await
    }
}

pub(super) async fn replica_rows(
    membership: &Membership,
    tables: &Tables,
    snapshot: &Catalog,
) -> Result<Vec<Value>> {
    let (pool, mut rows) = (membership.pool()?, Vec::new());
    for (peer, replicas) in membership.ask_all(&ListReplicas).await? {
        let Some(replicas) = replicas else {
            for table in tables.all(snapshot) {
                let assigned = table
                    .partitions(snapshot, &pool.placement)
                    .filter(|(_, _, slot)| pool.placement.assigns(*slot, table.replication_factor, &peer.id));
                rows.extend(assigned.map(|(key, _, _)| {
                    let key = table.layout.partitioner().display(key);
                    json!({"table_name": table.name, "partition_key": key, "worker": peer.name, "state": "Unknown"})
                }));
            }
            continue;
        };
        rows.extend(replicas.into_iter().map(|replica| {
            json!({
                "table_name": replica.table,
                "partition_key": replica.partition,
                "worker": peer.name,
                "state": if replica.whole { "Present" } else { "Incomplete" },
                "row_count": replica.rows,
                "bytes": replica.bytes,
                "cached_bytes": replica.cached_bytes,
            })
        }));
    }
    Ok(rows)
}
