//! The View resource.

use dorsal_model::{ViewDefinition, sql_name};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{pool, revision};

/// The view's query. It may change at any time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "dorsal.dev",
    version = "v1alpha1",
    kind = "View",
    doc = "A query with a name, which SQL reads like a table. Its SQL name is the resource's name, with - read as _. \
           It stores no rows, and gives no right that its reader lacks.",
    namespaced,
    status = "ViewStatus",
    derive = "PartialEq",
    shortname = "dview",
    category = "dorsal",
    selectable = ".spec.pool",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].status"#
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].reason"#
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Pool", type_ = "string", json_path = ".spec.pool", priority = "1"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].message"#,
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct ViewSpec {
    /// The WorkerPool in this namespace whose jobs see the view. The pool named default is made
    /// when it is first needed.
    #[serde(default = "pool::default_name")]
    pub pool: String,
    /// One query, with no parameters. It may read the pool's tables and other views.
    #[schemars(length(max = 262_144))]
    pub sql: String,
    /// Names for the query's columns, in order. By default the columns keep the query's names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024), inner(length(min = 1, max = 64)))]
    pub columns: Vec<String>,
}

/// What the workers report about the view.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ViewStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Ready is true when every serving worker can plan the query. Otherwise Reconciling or Stalled is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl View {
    /// The view that this resource asks for.
    pub fn view(&self) -> dorsal_model::View {
        let definition = ViewDefinition { sql: self.spec.sql.clone(), columns: self.spec.columns.clone() };
        dorsal_model::View {
            name: sql_name(&self.name_any()),
            revision: revision(&self.metadata),
            definition,
        }
    }
}
