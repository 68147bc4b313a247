//! Reads manifests without a cluster, and refuses those that `kubectl apply` would.

mod validate;

use dorsal_model::proper_zone_name;
use kube::core::ObjectMeta;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::validate::Kinds;
use crate::definition::{BOOLEAN_NAME, RESERVED_NAME};
pub use crate::fault::Fault;
use crate::schedule::{DATE_PARAMETER, TIME_PARAMETER};
use crate::{Backup, Job, JobSpec, PartitionTable, ScheduledJob, View, WorkerPool, yaml};

/// A valid resource, with its defaults filled in.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Manifest {
    Table(PartitionTable),
    View(View),
    Job(Job),
    Scheduled(ScheduledJob),
    Backup(Backup),
    Pool(WorkerPool),
}

impl Manifest {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Table(_) => "PartitionTable",
            Self::View(_) => "View",
            Self::Job(_) => "Job",
            Self::Scheduled(_) => "ScheduledJob",
            Self::Backup(_) => "Backup",
            Self::Pool(_) => "WorkerPool",
        }
    }

    pub fn metadata(&self) -> &ObjectMeta {
        match self {
            Self::Table(PartitionTable { metadata, .. })
            | Self::View(View { metadata, .. })
            | Self::Job(Job { metadata, .. })
            | Self::Scheduled(ScheduledJob { metadata, .. })
            | Self::Backup(Backup { metadata, .. })
            | Self::Pool(WorkerPool { metadata, .. }) => metadata,
        }
    }

    pub fn name(&self) -> &str {
        self.metadata().name.as_deref().unwrap_or_default()
    }

    /// Reads a resource that was valid when it was written, with its status.
    pub fn decode(document: Value) -> Result<Self, Fault> {
        match document["kind"].as_str() {
            Some("PartitionTable") => decode(document).map(Self::Table),
            Some("View") => decode(document).map(Self::View),
            Some("Job") => decode(document).map(Self::Job),
            Some("ScheduledJob") => decode(document).map(Self::Scheduled),
            Some("Backup") => decode(document).map(Self::Backup),
            _ => decode(document).map(Self::Pool),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not valid YAML: {0}")]
    Syntax(#[from] yaml::Error),
    #[error("no resource found; a manifest needs apiVersion, kind, metadata and spec")]
    Empty,
    #[error("{document}: {}", faults.iter().map(Fault::to_string).collect::<Vec<_>>().join("; "))]
    Invalid { document: String, faults: Vec<Fault> },
}

/// Every resource in `text`, in order. Each is checked as a new one, whatever came before it.
pub fn parse(text: &str) -> Result<Vec<Manifest>, Error> {
    check_all(yaml::read(text)?.into_iter().flat_map(items).collect())
}

/// Like [`parse`], for documents that have been read already.
pub fn check_all(documents: Vec<Value>) -> Result<Vec<Manifest>, Error> {
    if documents.is_empty() {
        return Err(Error::Empty);
    }
    let kinds = Kinds::new();
    let manifests = documents.into_iter().zip(1..).filter(|(document, _)| !is_namespace(document));
    manifests
        .map(|(document, number)| {
            let name = match (document["kind"].as_str(), document["metadata"]["name"].as_str()) {
                (Some(kind), Some(name)) => format!("document {number} ({kind} {name})"),
                _ => format!("document {number}"),
            };
            check(&kinds, document).map_err(|faults| Error::Invalid { document: name, faults })
        })
        .collect()
}

/// Refuses a change to a Job that `kubectl apply` would refuse.
pub fn check_edit(old: &Job, new: &Job) -> Result<(), Error> {
    let has_other_parameters = old.spec.parameters != new.spec.parameters;
    let [old, new] = [old, new]
        .map(|job| json!({"kind": "Job", "metadata": {"name": job.metadata.name}, "spec": job.spec}));
    let mut faults = Kinds::new().edit_faults(&old, &new);
    faults.extend(has_other_parameters.then(|| Fault::new("spec.parameters", "cannot change")));
    let document = format!("Job {}", new["metadata"]["name"].as_str().unwrap_or_default());
    if faults.is_empty() { Ok(()) } else { Err(Error::Invalid { document, faults }) }
}

/// Unpacks a `List`, such as `kubectl get -o yaml` prints.
fn items(mut document: Value) -> Vec<Value> {
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match document.get_mut("items") {
        Some(Value::Array(inner)) if is_list => inner.drain(..).flat_map(items).collect(),
        _ => vec![document],
    }
}

/// Files often open with their Namespace, which means nothing without a cluster.
fn is_namespace(document: &Value) -> bool {
    document["apiVersion"] == "v1" && document["kind"] == "Namespace"
}

fn check(kinds: &Kinds, document: Value) -> Result<Manifest, Vec<Fault>> {
    let manifest = Manifest::decode(kinds.admit(document)?).and_then(|manifest| match manifest {
        Manifest::Table(table) => check_table(table).map(Manifest::Table),
        Manifest::Job(job) => check_job(job).map(Manifest::Job),
        Manifest::Scheduled(scheduled) => check_scheduled(scheduled).map(Manifest::Scheduled),
        Manifest::Backup(backup) => check_backup(backup).map(Manifest::Backup),
        Manifest::View(_) | Manifest::Pool(_) => Ok(manifest),
    });
    manifest.map_err(|fault| vec![fault])
}

fn decode<K: DeserializeOwned>(document: Value) -> Result<K, Fault> {
    serde_path_to_error::deserialize(document).map_err(|error| Fault::new(error.path(), error.inner()))
}

fn check_job(job: Job) -> Result<Job, Fault> {
    check_parameters(&job.spec, "spec.parameters").map(|()| job)
}

fn check_scheduled(scheduled: ScheduledJob) -> Result<ScheduledJob, Fault> {
    scheduled.spec.calendar()?;
    scheduled.spec.time_zone.iter().try_for_each(|zone| check_zone_case(zone, "spec.timeZone"))?;
    let (spec, field) = (&scheduled.spec.job_template.spec, "spec.jobTemplate.spec.parameters");
    if [TIME_PARAMETER, DATE_PARAMETER].iter().any(|name| spec.parameters.contains_key(*name)) {
        return Err(Fault::new(field, RESERVED_NAME));
    }
    check_parameters(spec, field).map(|()| scheduled)
}

fn check_backup(backup: Backup) -> Result<Backup, Fault> {
    backup.calendar()?;
    backup.spec.time_zone.iter().try_for_each(|zone| check_zone_case(zone, "spec.timeZone")).map(|()| backup)
}

fn check_parameters(spec: &JobSpec, field: &str) -> Result<(), Fault> {
    match ["true", "false"].iter().any(|name| spec.parameters.contains_key(*name)) {
        true => Err(Fault::new(field, BOOLEAN_NAME)),
        false => Ok(()),
    }
}

/// The API server, unlike jiff, minds the letter case of a zone.
fn check_zone_case(written: &str, field: &str) -> Result<(), Fault> {
    match proper_zone_name(written).filter(|proper| proper != written) {
        Some(proper) => Err(Fault::new(field, format!("write it as {proper}"))),
        None => Ok(()),
    }
}

fn check_table(table: PartitionTable) -> Result<PartitionTable, Fault> {
    if table.is_made_in_sql() {
        let fix = "for a manifest that declares the table, run SHOW CREATE TABLE … AS MANIFEST";
        return Err(Fault::new(
            "spec.createdBy",
            format!("this resource only shows a table made in SQL; {fix}"),
        ));
    }
    table.table().map_err(|invalid| Fault::new(invalid.field, invalid.cause))?;
    for (at, level) in table.spec.partition_by.iter().enumerate() {
        let field = format!("spec.partitionBy[{at}].timeZone");
        level.time_zone.iter().try_for_each(|zone| check_zone_case(zone, &field))?;
    }
    Ok(table)
}
