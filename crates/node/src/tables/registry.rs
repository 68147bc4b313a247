//! The pool's PartitionTables and Views, as this worker has last heard of them.

use std::sync::Arc;

use dorsal_cluster::Membership;
use dorsal_model::{Table, View};
use tokio::sync::watch;

use super::known::KnownTable;
use super::lookup::{Declared, Replication, Tables};

/// All clones share the resources.
#[derive(Clone)]
pub(crate) struct TableRegistry {
    declared: watch::Sender<Option<Declared>>,
    membership: Arc<Membership>,
    has_one_replica: bool,
}

impl TableRegistry {
    /// See [`Config::has_one_replica`](crate::Config::has_one_replica).
    pub fn new(membership: Arc<Membership>, has_one_replica: bool) -> Self {
        Self { declared: watch::Sender::default(), membership, has_one_replica }
    }

    /// Invalid tables are left out.
    pub fn set(&self, tables: impl IntoIterator<Item = Table>, views: impl IntoIterator<Item = View>) {
        let known =
            tables.into_iter().filter_map(|table| Some((table.name.clone(), KnownTable::new(table).ok()?)));
        let views = views.into_iter().map(|view| (view.name.clone(), view));
        self.declared.send_replace(Some(Declared {
            tables: Arc::new(known.collect()),
            views: Arc::new(views.collect()),
        }));
    }

    /// Whether the resources have been listed once.
    pub fn is_listed(&self) -> bool {
        self.declared.borrow().is_some()
    }

    pub fn current(&self) -> Tables {
        let replication = match self.membership.pool() {
            _ if self.has_one_replica => Replication::AlwaysOne,
            Ok(pool) => Replication::Default(pool.least_copies()),
            Err(_) => Replication::Default(Replication::USUAL),
        };
        Tables::new(self.declared.borrow().clone().unwrap_or_default(), replication)
    }

    pub fn subscribe(&self) -> watch::Receiver<Option<Declared>> {
        self.declared.subscribe()
    }
}
