//! Views: queries that have a name.

use serde::{Deserialize, Serialize};

/// The query is kept as text, and is planned anew for each statement that reads the view.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ViewDefinition {
    pub sql: String,
    /// Names that take the place of the query's own column names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
}

/// A view as its View resource asks for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    /// The SQL name.
    pub name: String,
    /// Changes whenever the resource is edited or recreated.
    pub revision: String,
    pub definition: ViewDefinition,
}
