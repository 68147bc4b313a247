//! The places that a pool's loads may read. Doc comments here become `kubectl explain`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A place with files. It has exactly one of s3, persistentVolumeClaim and configMap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// What a Job's load.source calls it.
    pub name: String,
    /// A bucket of S3, or of a server that speaks its protocol.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub s3: Option<S3Source>,
    /// A claim in this namespace. Every worker mounts it read-only, so all their nodes must be able to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub persistent_volume_claim: Option<ClaimSource>,
    /// A ConfigMap in this namespace. Each key is a file, and a load reads it as it is at that moment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map: Option<ConfigMapSource>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct S3Source {
    /// The bucket's name.
    #[schemars(length(min = 1, max = 255))]
    pub bucket: String,
    /// The folder in the bucket that holds all that Jobs may reach. By default it is the whole bucket.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub prefix: Option<String>,
    /// The server's URL, such as http://s3:8333. By default it is Amazon's for the region.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024), regex(pattern = "^https?://[^/]"))]
    pub endpoint: Option<String>,
    /// Defaults to us-east-1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub region: Option<String>,
    /// A Secret in this namespace with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and perhaps
    /// AWS_SESSION_TOKEN. Without it or workloadIdentity, requests are anonymous.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: Option<String>,
    /// In place of secretName: signs requests with a role that trusts the workers' service account,
    /// which is the pool's name and -worker. The node's own role is never used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload_identity: Option<WorkloadIdentity>,
    /// The certificates, as PEM, of private CAs to trust for the endpoint, beside the public ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32768), regex(pattern = "-----BEGIN CERTIFICATE-----"))]
    pub ca_bundle: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadIdentity {
    /// The role to assume, with a token for the audience sts.amazonaws.com. By default it is the one that
    /// EKS gives the pod, by Pod Identity or by an annotation on the service account.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 2048))]
    pub role_arn: Option<String>,
    /// The URL of the token service. By default it is Amazon's for the region.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024), regex(pattern = "^https://[^/]"))]
    pub sts_endpoint: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClaimSource {
    /// The claim's name.
    #[schemars(length(min = 1, max = 253))]
    pub claim_name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigMapSource {
    /// The ConfigMap's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}
