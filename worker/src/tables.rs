//! Passes the pool's PartitionTables and Views to the node, and emits an Event on a table when its retention deletes rows.

use anyhow::{Result, bail};
use dorsal_crds::model::sql_name;
use dorsal_crds::{MADE_IN_SQL, PartitionTable, View};
use dorsal_node::{Expired, Node};
use kube::{Resource, ResourceExt};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::watch;

use crate::api::{ApiServer, Objects, with_fields};
use crate::events::Events;

/// `None` until the resources have been listed.
type Known<K> = watch::Receiver<Option<Objects<K>>>;

pub async fn follow(api: &ApiServer, node: &Node, events: &Events) -> Result<()> {
    let (tables, views) = (watch::Sender::new(None), watch::Sender::new(None));
    let own = with_fields(&format!("spec.pool={}", api.pool));
    let declaring = own.clone().labels(&format!("!{MADE_IN_SQL}"));
    tokio::select! {
        ended = api.follow(declaring, |all| publish(&tables, all)) => ended,
        ended = api.follow(own, |all| publish(&views, all)) => ended,
        ended = declare(node, tables.subscribe(), views.subscribe()) => ended,
        ended = announce_expiries(node, tables.subscribe(), events) => ended,
    }
}

/// Most events only change a status, which the node does not need.
fn publish<K: Resource>(known: &watch::Sender<Option<Objects<K>>>, all: &Objects<K>) {
    let revisions =
        |all: &Objects<K>| Vec::from_iter(all.values().map(|it| (it.uid(), it.meta().generation)));
    if known.borrow().as_ref().map(revisions) != Some(revisions(all)) {
        known.send_replace(Some(all.clone()));
    }
}

/// The node hears of neither kind until both have been listed.
async fn declare(node: &Node, mut tables: Known<PartitionTable>, mut views: Known<View>) -> Result<()> {
    loop {
        tokio::select! {
            changed = tables.changed() => changed?,
            changed = views.changed() => changed?,
        }
        if let (Some(tables), Some(views)) = (&*tables.borrow(), &*views.borrow()) {
            // The operator reports the tables that are not valid.
            let tables = tables
                .values()
                .filter(|table| !table.is_made_in_sql())
                .filter_map(|table| table.table().ok());
            node.declare(tables, views.values().map(|view| view.view()));
        }
    }
}

async fn announce_expiries(node: &Node, tables: Known<PartitionTable>, events: &Events) -> Result<()> {
    let mut expiries = node.expiries();
    loop {
        let Expired { table, rows, before } = match expiries.recv().await {
            Ok(expired) => expired,
            Err(RecvError::Lagged(_)) => continue,
            Err(RecvError::Closed) => bail!("the node has stopped"),
        };
        let about = tables
            .borrow()
            .iter()
            .flatten()
            .find(|(name, _)| sql_name(name) == table)
            .map(|(_, it)| it.object_ref(&()));
        if let Some(about) = about {
            let note = format!(
                "retention deleted {rows} row{} from before {before}",
                if rows == 1 { "" } else { "s" }
            );
            events.announce(about, "RowsExpired", &note).await;
        }
    }
}
