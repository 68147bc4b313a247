//! Reads manifests without a cluster, and refuses those that `kubectl apply` would.

mod validate;

use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::Value;

use self::validate::Kinds;
use crate::definition::BOOLEAN_NAME;
use crate::{Job, PartitionTable, WorkerPool, yaml};

/// A valid resource, with its defaults filled in.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "there are only ever a few")]
pub enum Manifest {
    Table(PartitionTable),
    Job(Job),
    Pool(WorkerPool),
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

/// A field, and what is wrong with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub field: String,
    pub cause: String,
}

impl Fault {
    fn new(field: impl ToString, cause: impl ToString) -> Self {
        Self { field: field.to_string(), cause: cause.to_string() }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.cause)
    }
}

/// Every resource in `text`, in order. Each is checked as a new one, whatever came before it.
pub fn parse(text: &str) -> Result<Vec<Manifest>, Error> {
    let documents: Vec<_> = yaml::read(text)?.into_iter().flat_map(items).collect();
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
    let document = kinds.admit(document)?;
    let manifest = match document["kind"].as_str() {
        Some("PartitionTable") => decode(document).and_then(check_table).map(Manifest::Table),
        Some("Job") => decode(document).and_then(check_job).map(Manifest::Job),
        _ => decode(document).map(Manifest::Pool),
    };
    manifest.map_err(|fault| vec![fault])
}

fn decode<K: DeserializeOwned>(document: Value) -> Result<K, Fault> {
    serde_path_to_error::deserialize(document).map_err(|error| Fault::new(error.path(), error.inner()))
}

fn check_job(job: Job) -> Result<Job, Fault> {
    if ["true", "false"].iter().any(|name| job.spec.parameters.contains_key(*name)) {
        return Err(Fault::new("spec.parameters", BOOLEAN_NAME));
    }
    Ok(job)
}

fn check_table(table: PartitionTable) -> Result<PartitionTable, Fault> {
    table.table().map_err(|invalid| Fault::new(invalid.field, invalid.cause))?;
    // The API server, unlike jiff, minds the letter case of a zone.
    for (at, level) in table.spec.partition_by.iter().enumerate() {
        if let Some(written) = &level.time_zone
            && let Ok(zone) = jiff::tz::TimeZone::get(written)
            && let Some(proper) = zone.iana_name().filter(|proper| proper != written)
        {
            return Err(Fault::new(
                format!("spec.partitionBy[{at}].timeZone"),
                format!("write it as {proper}"),
            ));
        }
    }
    Ok(table)
}
