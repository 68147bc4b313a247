//! What an export writes, and the places to which it may. Doc comments here become `kubectl explain`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ClaimSource, S3Source, Source};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Export {
    /// A query. Temporary tables and views may come before it.
    #[schemars(length(max = 262144))]
    pub sql: String,
    /// One of the pool's destinations. The Job waits until the pool has it.
    #[schemars(length(min = 1, max = 48))]
    pub destination: String,
    /// The file within the destination or, with partitionBy, the folder. An earlier export there is replaced.
    /// It may have parameters, as in bars/$scheduled_date.parquet.
    #[schemars(length(min = 1, max = 1024))]
    pub path: String,
    /// parquet or csv. By default a path that ends in .csv gives CSV, and any other gives Parquet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<ExportFormat>,
    /// Columns of the query. Each of their values gets a folder such as symbol=SPY, and they are left out of the files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(min = 1, max = 64)))]
    pub partition_by: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ExportFormat {
    Parquet,
    Csv,
}

/// A place to write files. It has exactly one of s3 and persistentVolumeClaim.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Destination {
    /// What an export, a Backup or a restore calls it.
    pub name: String,
    /// A bucket of S3, or of a server that speaks its protocol.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub s3: Option<S3Source>,
    /// A claim in this namespace. Every worker mounts it for writing, so it must be ReadWriteMany.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub persistent_volume_claim: Option<ClaimSource>,
}

/// A destination is reached in the same way as a source.
impl From<Destination> for Source {
    fn from(Destination { name, s3, persistent_volume_claim }: Destination) -> Self {
        Self { name, s3, persistent_volume_claim, config_map: None }
    }
}
