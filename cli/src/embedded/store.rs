//! What the API server would hold for embedded mode: the resources, with their statuses.
//!
//! Applied resources and the runs of ScheduledJobs are kept in the data folder, so they outlive a restart. A resource from
//! `-f` is *passing*: it lasts as long as the process, and takes the place of any applied resource of its name.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use dorsal_crds::backup::BackupStatus;
use dorsal_crds::manifest::Manifest;
use dorsal_crds::{Backup, Job, PartitionTable, ScheduledJob, ScheduledJobStatus, View, WorkerPool};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::requests::Change;

const FILE: &str = "resources.json";
const FORMAT: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    format: u32,
    resources: Vec<Value>,
    /// A passing ScheduledJob finds its status here when it is given again.
    statuses: BTreeMap<String, ScheduledJobStatus>,
    /// And so does a passing Backup.
    #[serde(default)]
    backup_statuses: BTreeMap<String, BackupStatus>,
    deleted_tables: BTreeSet<String>,
}

/// Each kind is by name.
#[derive(Clone)]
pub struct Store {
    pub tables: BTreeMap<String, PartitionTable>,
    pub views: BTreeMap<String, View>,
    pub jobs: BTreeMap<String, Job>,
    pub schedules: BTreeMap<String, ScheduledJob>,
    pub backups: BTreeMap<String, Backup>,
    pub pools: BTreeMap<String, WorkerPool>,
    /// The PartitionTables that a user has deleted. Every other stored table stays visible with no manifest.
    pub deleted_tables: BTreeSet<String>,
    passing: BTreeSet<(&'static str, String)>,
    statuses: BTreeMap<String, ScheduledJobStatus>,
    backup_statuses: BTreeMap<String, BackupStatus>,
    folder: PathBuf,
    saved: Stored,
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let saved: Stored = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Stored {
                format: FORMAT,
                resources: Vec::new(),
                statuses: [].into(),
                backup_statuses: [].into(),
                deleted_tables: [].into(),
            },
            read => (read.map_err(anyhow::Error::from).and_then(|text| Ok(serde_json::from_slice(&text)?)))
                .with_context(|| format!("cannot read {}", path.display()))?,
        };
        ensure!(
            saved.format <= FORMAT,
            "{} has format {}, which needs a newer dorsal",
            path.display(),
            saved.format
        );
        let (tables, views, jobs, schedules, backups, pools, passing) = Default::default();
        let Stored { resources, statuses, backup_statuses, deleted_tables, .. } = saved.clone();
        let folder = folder.into();
        let mut store = Self {
            tables,
            views,
            jobs,
            schedules,
            backups,
            pools,
            deleted_tables,
            passing,
            statuses,
            backup_statuses,
            folder,
            saved,
        };
        for document in resources {
            store.insert(
                Manifest::decode(document)
                    .map_err(|fault| anyhow!("cannot read {}: {fault}", path.display()))?,
            );
        }
        Ok(store)
    }

    pub fn all(&self) -> impl Iterator<Item = Manifest> {
        let tables = self.tables.values().cloned().map(Manifest::Table);
        (tables.chain(self.views.values().cloned().map(Manifest::View)))
            .chain(self.jobs.values().cloned().map(Manifest::Job))
            .chain(self.schedules.values().cloned().map(Manifest::Scheduled))
            .chain(self.backups.values().cloned().map(Manifest::Backup))
            .chain(self.pools.values().cloned().map(Manifest::Pool))
    }

    pub fn is_passing(&self, kind: &'static str, name: &str) -> bool {
        self.passing.contains(&(kind, name.into()))
    }

    pub fn schedule(&self, name: &str) -> Result<&ScheduledJob> {
        self.schedules.get(name).with_context(|| format!("there is no ScheduledJob {name}"))
    }

    /// Adds a resource for as long as this process runs. `uid` is that of a Job.
    pub fn pass(&mut self, resource: Manifest, uid: Option<String>) -> Result<()> {
        let key = (resource.kind(), resource.name().to_owned());
        self.jobs.retain(|name, _| ("Job", name) != (key.0, &key.1));
        self.apply(resource, uid)?;
        self.passing.insert(key);
        Ok(())
    }

    /// Creates the resource, or gives the existing one its spec, labels and annotations. `uid` is that of a new Job.
    pub fn apply(&mut self, resource: Manifest, uid: Option<String>) -> Result<Change> {
        let (kind, name, wanted) = (resource.kind(), resource.name().to_owned(), json!(resource));
        self.passing.remove(&(kind, name.clone()));
        let old = self.take(kind, &name).map(|old| json!(old));
        let mut new = old.clone().unwrap_or_else(|| {
            let (uid, status) = match resource {
                // Its runs name it by its uid, and must find it again after a restart.
                Manifest::Scheduled(_) => (name.clone(), json!(self.statuses.get(&name))),
                Manifest::Backup(_) => (format!("backup/{name}"), json!(self.backup_statuses.get(&name))),
                _ => (uid.unwrap_or_else(|| uuid::Uuid::new_v4().to_string()), Value::Null),
            };
            let metadata = json!({"name": name, "uid": uid, "generation": 0, "creationTimestamp": Time(Timestamp::now())});
            json!({"kind": kind, "metadata": metadata, "status": status})
        });
        if new["spec"] != wanted["spec"] {
            new["metadata"]["generation"] =
                json!(new["metadata"]["generation"].as_i64().unwrap_or_default() + 1);
        }
        new["spec"] = wanted["spec"].clone();
        ["labels", "annotations"]
            .iter()
            .for_each(|field| new["metadata"][field] = wanted["metadata"][field].clone());
        let new = Manifest::decode(new).map_err(|fault| anyhow!("{kind} {name}: {fault}"))?;
        let change = old.map_or(Change::Created, |old| {
            if old == json!(new) { Change::Unchanged } else { Change::Configured }
        });
        self.insert(new);
        Ok(change)
    }

    pub fn remove(&mut self, kind: &str, name: &str) -> Option<Manifest> {
        let removed = self.take(kind, name)?;
        self.passing.remove(&(removed.kind(), name.into()));
        match removed {
            Manifest::Scheduled(_) => _ = self.statuses.remove(name),
            Manifest::Backup(_) => _ = self.backup_statuses.remove(name),
            _ => {}
        }
        Some(removed)
    }

    fn take(&mut self, kind: &str, name: &str) -> Option<Manifest> {
        match kind {
            "PartitionTable" => self.tables.remove(name).map(Manifest::Table),
            "View" => self.views.remove(name).map(Manifest::View),
            "Job" => self.jobs.remove(name).map(Manifest::Job),
            "ScheduledJob" => self.schedules.remove(name).map(Manifest::Scheduled),
            "Backup" => self.backups.remove(name).map(Manifest::Backup),
            "WorkerPool" => self.pools.remove(name).map(Manifest::Pool),
            _ => None,
        }
    }

    fn insert(&mut self, resource: Manifest) {
        let name = resource.name().to_owned();
        match resource {
            Manifest::Table(table) => {
                self.deleted_tables.remove(&name);
                self.tables.insert(name, table);
            }
            Manifest::View(view) => _ = self.views.insert(name, view),
            Manifest::Job(job) => _ = self.jobs.insert(name, job),
            Manifest::Scheduled(schedule) => _ = self.schedules.insert(name, schedule),
            Manifest::Backup(backup) => _ = self.backups.insert(name, backup),
            Manifest::Pool(pool) => _ = self.pools.insert(name, pool),
        }
    }

    /// Makes a change and saves it. If either fails, the store stays as it was.
    pub fn change<T>(&mut self, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = self.clone();
        change(self).and_then(|value| self.save().map(|_| value)).inspect_err(|_| *self = before)
    }

    /// Returns whether anything had changed.
    pub fn save(&mut self) -> Result<bool> {
        let passing = self
            .schedules
            .iter()
            .filter(|(name, _)| self.passing.contains(&("ScheduledJob", name.to_string())));
        self.statuses
            .extend(passing.filter_map(|(name, schedule)| Some((name.clone(), schedule.status.clone()?))));
        let passing =
            self.backups.iter().filter(|(name, _)| self.passing.contains(&("Backup", name.to_string())));
        self.backup_statuses
            .extend(passing.filter_map(|(name, backup)| Some((name.clone(), backup.status.clone()?))));
        let kept = self.all().filter(|resource| !self.is_passing(resource.kind(), resource.name()));
        let now = Stored {
            format: FORMAT,
            resources: kept.map(|resource| json!(resource)).collect(),
            statuses: self.statuses.clone(),
            backup_statuses: self.backup_statuses.clone(),
            deleted_tables: self.deleted_tables.clone(),
        };
        if now == self.saved {
            return Ok(false);
        }
        let write = || -> Result<()> {
            let mut file = NamedTempFile::new_in(&self.folder)?;
            file.write_all(&serde_json::to_vec(&now)?)?;
            file.as_file().sync_all()?;
            file.persist(self.folder.join(FILE))?;
            Ok(std::fs::File::open(&self.folder)?.sync_all()?)
        };
        write().with_context(|| format!("cannot write {FILE} in {}", self.folder.display()))?;
        self.saved = now;
        Ok(true)
    }
}
