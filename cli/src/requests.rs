//! What `dorsal apply`, `get` and `delete` ask of a `dorsal serve`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Request {
    /// The reply has an [`Applied`] for each document. If one is refused, none is applied.
    Apply(Vec<Value>),
    /// The reply has every resource of these kinds, with its status.
    Get(Vec<String>),
    /// The reply says whether the resource existed.
    Delete { kind: String, name: String },
}

#[derive(Serialize, Deserialize)]
pub struct Applied {
    pub change: Change,
    /// What the user should know, such as why a key waits.
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    Created,
    Configured,
    Unchanged,
}
