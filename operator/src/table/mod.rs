//! The table controller. Workers read PartitionTables and Views themselves, so it only writes their status and a table's
//! finalizer. It also keeps a PartitionTable for each table that SQL has made.

mod census;
mod deletion;
mod made_in_sql;
mod status;
mod view_status;

use std::sync::Arc;

use anyhow::Result;
use dorsal_crds::{PartitionTable, View};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::context::Context;
use crate::runtime::queue::Recheck;
use crate::runtime::{Key, readiness};
use crate::view::PoolView;

/// How many resources one pass creates for tables made in SQL. Each creation triggers another pass.
const MOST_CREATIONS: usize = 200;

pub async fn reconcile(context: Arc<Context>, key: Key) -> Result<Recheck> {
    let (view, cache) = (context.cache.view(&key), &context.cache);
    let tables = cache.tables.namespace(&key.namespace);
    let tables: Vec<_> = tables.values().filter(|table| table.spec.pool == key.name).cloned().collect();
    // One resource that cannot be written must not hold up the others.
    let mut outcome = Ok(());
    for table in &tables {
        outcome = update_table(&context, table, &view).await.and(outcome);
    }
    for resource in
        cache.views.namespace(&key.namespace).values().filter(|resource| resource.spec.pool == key.name)
    {
        outcome = update_view(&context, resource, &view).await.and(outcome);
    }
    let made_in_sql::Steps { delete, create } = made_in_sql::steps(&tables, &view);
    for table in delete {
        outcome = context.api.delete(&cache.tables, &table, None).await.and(outcome);
    }
    for mut table in create.into_iter().take(MOST_CREATIONS) {
        table.metadata.namespace = Some(key.namespace.clone());
        outcome = context.api.create(&table).await.and(outcome);
    }
    outcome.map(|()| None)
}

async fn update_table(
    Context { api, cache, .. }: &Context,
    table: &PartitionTable,
    view: &PoolView,
) -> Result<()> {
    // Write the finalizer before any status, so that a Ready table always has its finalizer. The write triggers
    // another pass.
    if let Some(finalizers) = deletion::finalizers(table, view) {
        return api
            .merge(&cache.tables, table, json!({"metadata": {"finalizers": finalizers}}))
            .await
            .map(drop);
    }
    let (before, status) =
        (table.status.clone().unwrap_or_default(), status::decide(table, view, Timestamp::now()));
    // Scripts may make tables by the thousand, so one that is Ready at once gets no Event.
    let is_news = !table.is_made_in_sql() || !before.conditions.is_empty();
    if status != before && api.write_status(&cache.tables, table, &status).await? && is_news {
        readiness::announce(api, table, &before.conditions, &status.conditions).await;
    }
    Ok(())
}

async fn update_view(Context { api, cache, .. }: &Context, resource: &View, view: &PoolView) -> Result<()> {
    let before = resource.status.clone().unwrap_or_default();
    let status = view_status::decide(resource, view, Timestamp::now());
    if status != before && api.write_status(&cache.views, resource, &status).await? {
        readiness::announce(api, resource, &before.conditions, &status.conditions).await;
    }
    Ok(())
}

/// Called when the operator stops. If the operator's own namespace is being deleted, removes Dorsal's finalizers from
/// the tables there. No other operator will follow, so they would block the namespace's deletion for ever.
pub async fn release_own_namespace(context: &Context) -> Result<()> {
    let client = context.api.client();
    let name = client.default_namespace();
    if !context.settings.scopes().iter().any(|scope| scope.as_deref().is_none_or(|watched| watched == name)) {
        return Ok(());
    }
    if Api::<Namespace>::all(client.clone()).get_metadata(name).await?.metadata.deletion_timestamp.is_none() {
        return Ok(());
    }
    let tables = Api::<PartitionTable>::default_namespaced(client.clone());
    loop {
        let mut held = tables.list(&ListParams::default()).await?.items;
        held.retain(|table| deletion::others(table) != table.finalizers());
        if held.is_empty() {
            return Ok(());
        }
        for table in held {
            let patch = json!({"metadata": {"finalizers": deletion::others(&table)}});
            context.api.merge(&context.cache.tables, &table, patch).await?;
        }
    }
}
