//! Answers `dorsal apply`, `get`, `delete` and `trigger`, as the API server does for kubectl.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use dorsal_crds::manifest::{self, Manifest};
use dorsal_crds::schedule::TriggerRequest;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::attempt::identify;
use super::controller::Controller;
use super::pool::{Pool, has_python_functions, needs_python, work_of};
use super::running::id_of;
use super::{schedules, statuses};
use crate::commands::trigger::random;
use crate::requests::{Applied, Change, Request};

pub struct Api {
    pub pool: Arc<Pool>,
    pub controller: Arc<Controller>,
    /// Whether clients may apply what reaches the files, programs and keys of the server's owner.
    pub allows_host_access: bool,
    /// Held through each change, which checks the store before it writes there.
    pub turn: Mutex<()>,
}

/// The field by which the resource reaches beyond the tables, if it has one.
fn host_access(resource: &Manifest) -> Option<&'static str> {
    let fields = match (resource, work_of(resource)) {
        (Manifest::Pool(pool), _) => {
            vec![("sources", pool.spec.sources.is_some()), ("destinations", pool.spec.destinations.is_some())]
        }
        (Manifest::Backup(_), _) => vec![("destination", true)],
        (_, Some(spec)) => {
            vec![
                ("mapReduce", spec.map_reduce.is_some()),
                ("sql with a function in Python", has_python_functions(spec)),
                ("load", spec.load.is_some()),
                ("export", spec.export.is_some()),
                ("backup", spec.backup.is_some()),
                ("restore", spec.restore.is_some()),
            ]
        }
        _ => Vec::new(),
    };
    fields.into_iter().find_map(|(field, is_set)| is_set.then_some(field))
}

impl Api {
    /// A change goes on to its end if the client leaves.
    pub async fn answer(self: &Arc<Self>, request: Request) -> Result<Value> {
        let api = self.clone();
        let answered = tokio::runtime::Handle::current().spawn(async move {
            let _turn = api.turn.lock().await;
            Ok(match request {
                Request::Apply(documents) => json!(api.apply(manifest::check_all(documents)?).await?),
                Request::Get(kinds) => json!(api.get(&kinds).await?),
                Request::Delete { kind, name } => json!(api.delete(&kind, &name).await?),
            })
        });
        answered.await?
    }

    /// Gives the first run's name.
    pub fn trigger(&self, name: &str, request: &TriggerRequest) -> Result<String> {
        let run = self.pool.store.lock().change(|store| {
            let now = Timestamp::now();
            let job =
                store.schedule(name)?.trigger(request, now, random()).map_err(|cause| anyhow!(cause))?;
            Ok(schedules::add_run(&mut store.jobs, job, now))
        })?;
        self.controller.wake();
        Ok(run)
    }

    async fn apply(&self, resources: Vec<Manifest>) -> Result<Vec<Applied>> {
        resources.iter().try_for_each(|resource| self.check(resource))?;
        if let Some(runner) = self.pool.runner.as_ref().filter(|_| resources.iter().any(needs_python)) {
            runner.start().await?;
        }
        let mut identified = Vec::new();
        for resource in &resources {
            let uid = match resource {
                Manifest::Job(job) if !self.pool.store.lock().jobs.contains_key(resource.name()) => {
                    Some(identify(&self.pool.node, job).await.0.0)
                }
                _ => None,
            };
            identified.push((resource.clone(), uid));
        }
        let changes: Vec<_> = {
            // The node must know the new tables before the controller can see the new Jobs.
            let mut store = self.pool.store.lock();
            let changes = store.change(|store| {
                identified.into_iter().map(|(resource, uid)| store.apply(resource, uid)).collect()
            })?;
            self.pool.publish(&store);
            changes
        };
        let settled = self.pool.settle().await;
        self.controller.wake();
        let mut waiting_keys = settled?;
        self.controller.until_streams_follow().await;
        let applied = resources.iter().zip(changes).map(|(resource, change)| {
            let note = match resource {
                Manifest::Table(_) => waiting_keys.remove(resource.name()),
                Manifest::Pool(_) if change != Change::Unchanged => Some(
                    "a WorkerPool's sources and destinations apply now, its scheduler and users at the next start, and \
                     its other fields only in a cluster"
                        .into(),
                ),
                _ => None,
            };
            Applied { change, note }
        });
        Ok(applied.collect())
    }

    fn check(&self, resource: &Manifest) -> Result<()> {
        if let Some(field) = host_access(resource).filter(|_| !self.allows_host_access) {
            bail!(
                "{} {} has {field}, which reaches the files of whoever runs this server; to allow that, start `dorsal serve` \
                 with --allow-host-access",
                resource.kind(),
                resource.name()
            );
        }
        match resource {
            Manifest::Table(table) => Ok(self.pool.node.check_fits(table.table()?)?),
            Manifest::Job(job) if let Some(old) = self.pool.store.lock().jobs.get(resource.name()) => {
                Ok(manifest::check_edit(old, job)?)
            }
            _ => Ok(()),
        }
    }

    async fn get(&self, kinds: &[String]) -> Result<Vec<Manifest>> {
        let report = self.pool.node.fresh_report().await?;
        let (tables, others): (Vec<_>, Vec<_>) = {
            let store = self.pool.store.lock();
            (store.tables.values().cloned().collect(), store.all().collect())
        };
        let others = others.into_iter().filter_map(|resource| match resource {
            Manifest::Table(_) => None,
            Manifest::View(view) => Some(Manifest::View(statuses::view(view, &report))),
            Manifest::Job(job) => Some(Manifest::Job(self.controller.with_progress(job))),
            other => Some(other),
        });
        let all = statuses::tables(tables, &report).map(Manifest::Table).chain(others);
        Ok(all.filter(|resource| kinds.iter().any(|kind| kind == resource.kind())).collect())
    }

    async fn delete(&self, kind: &str, name: &str) -> Result<bool> {
        if kind == "PartitionTable" {
            return self.delete_table(name).await;
        }
        let (removed, jobs) = self.pool.store.lock().change(|store| {
            let removed = store.remove(kind, name);
            let jobs = match &removed {
                Some(Manifest::Job(job)) => vec![job.clone()],
                Some(Manifest::Scheduled(own)) => {
                    store.jobs.extract_if(.., |_, job| own.owns(job)).map(|(_, job)| job).collect()
                }
                Some(Manifest::Backup(own)) => {
                    store.jobs.extract_if(.., |_, job| own.owns(job)).map(|(_, job)| job).collect()
                }
                _ => Vec::new(),
            };
            Ok((removed, jobs))
        })?;
        self.pool.publish(&self.pool.store.lock());
        self.controller.wake();
        for job in jobs {
            self.pool.node.delete_job(id_of(&job), job.name_any()).await;
        }
        Ok(removed.is_some())
    }

    async fn delete_table(&self, name: &str) -> Result<bool> {
        ensure!(!name.contains('.'), "{name} only shows a table made in SQL; to drop that, run DROP TABLE");
        let existed = self.pool.store.lock().change(|store| {
            let table = store.tables.get_mut(name);
            Ok(table.map(|table| table.metadata.deletion_timestamp = Some(Time(Timestamp::now()))).is_some())
        })?;
        self.pool.publish(&self.pool.store.lock());
        self.pool.settle().await.map(|_| existed)
    }
}
