//! A subtask's plan, in the form that is sent between workers.

use std::fmt;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use datafusion::common::{JoinType, internal_datafusion_err};
use datafusion::error::Result;
use dorsal_model::TableDefinition;
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::{Order, Term};

/// What each subtask of a stage does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub step: Step,
    /// If set, the rows stay on the worker for another stage to read.
    pub routing: Option<Routing>,
}

/// Which rows must reach the same subtask of the next stage.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Routing {
    /// None must.
    Any,
    Hash {
        keys: Vec<Term>,
        partitions: u32,
    },
    /// The partitions are in the order of their rows. The bounds between them are the stage's last broadcast.
    Range(Vec<Order>),
    /// The rows of one partition of this table.
    Table {
        #[serde(serialize_with = "write_json", deserialize_with = "read_json")]
        definition: TableDefinition,
        partitions: u32,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub operation: Operation,
    pub inputs: Vec<Step>,
    #[serde(with = "crate::schema_bytes")]
    pub schema: SchemaRef,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operation {
    /// An input of the [`Source`](crate::Source).
    Read(usize),
    /// Broadcast rows, which every subtask receives.
    Shared(usize),
    Filter(Term),
    Project(Vec<Term>),
    /// Outputs the keys, followed by each call's value, or by its state if `partial`. An empty input gives no groups.
    /// A partial aggregate that is short of memory outputs a group more than once.
    Aggregate {
        keys: Vec<Term>,
        calls: Vec<Term>,
        partial: bool,
    },
    /// Merges the output of partial aggregates, and outputs the keys followed by each call's value.
    Merge {
        keys: Vec<Term>,
        /// The calls of the partial aggregates, over `rows`.
        calls: Vec<Term>,
        #[serde(with = "crate::schema_bytes")]
        rows: SchemaRef,
    },
    /// Ties keep their order.
    Sort(Vec<Order>),
    Top(Vec<Order>, usize),
    Limit(usize),
    /// Takes one row out of this many.
    Sample(usize),
    Leading(Leading),
    /// Adds a column for each call. All calls share one `PARTITION BY` and `ORDER BY`, and the input must be sorted by
    /// them.
    Window(Vec<Term>),
    Join(Join),
    AsOf(AsOf),
    Unnest(Unnest),
    Union,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    #[serde(with = "Kind")]
    pub kind: JoinType,
    pub on: Vec<[Term; 2]>,
    pub nulls_equal: bool,
    /// Evaluated over the left columns followed by the right columns.
    pub filter: Option<Term>,
    pub band: Option<Band>,
    /// Whether this is `NOT IN`, or an `IN` whose value is used, where a NULL on either side can make the answer
    /// unknown. Such a join is `LeftAnti` or `LeftMark`, has one key and no filter, and must see the whole right side.
    pub null_aware: bool,
}

/// Inequalities that every pair must meet to pass a join's filter, as in `q.ts BETWEEN t.ts - w AND t.ts`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Band {
    pub inequalities: Vec<Inequality>,
    /// Whether every pair that meets them passes the filter.
    pub is_whole_filter: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inequality {
    /// A term of each side. They have one type, which [has ordinals](dorsal_vector::has_ordinals).
    pub terms: [Term; 2],
    /// The side whose term is the lesser.
    pub lesser: usize,
    pub strict: bool,
}

/// Outputs every row whose value is NULL or among the first `count` distinct values of its key, and maybe other rows too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Leading {
    pub keys: Vec<Term>,
    /// Its type must [have ordinals](dorsal_vector::has_ordinals).
    pub value: Term,
    /// Whether the greatest values come first, rather than the least.
    pub is_greatest: bool,
    pub count: usize,
    /// If set, only the values of rows that pass it count.
    pub counted: Option<Term>,
    /// Whether to drop rows only where that needs no look at each, since the next operator is as quick as that look.
    pub only_at_ends: bool,
}

/// Replaces some list columns with their items, one row for each. Shorter lists in a row are padded with NULL.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unnest {
    /// The positions of the list columns.
    pub lists: Vec<usize>,
    /// Whether a NULL list gives a row, and whether an empty list does.
    pub keeps_null: bool,
    pub keeps_empty: bool,
}

/// Joins each left row to the right row that has the same keys and is nearest in time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AsOf {
    pub on: Vec<[Term; 2]>,
    /// The left and right times. Their type must [have ordinals](dorsal_vector::has_ordinals).
    pub times: [Term; 2],
    /// Whether the matching right row is later than the left row, rather than earlier.
    pub forward: bool,
    /// Whether a right row with an equal time is excluded.
    pub strict: bool,
    /// Whether the source has split both sides into [time groups](crate::Source::time_groups).
    pub by_time_group: bool,
}

impl Plan {
    pub fn encode(&self) -> Result<Bytes> {
        let encoded = postcard::to_stdvec(self).map(Bytes::from);
        encoded.map_err(|cause| internal_datafusion_err!("cannot write a subtask's plan: {cause}"))
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        postcard::from_bytes(bytes)
            .map_err(|cause| internal_datafusion_err!("cannot read a subtask's plan: {cause}"))
    }
}

impl Step {
    pub fn new(operation: Operation, inputs: impl Into<Vec<Step>>, schema: &SchemaRef) -> Self {
        Self { operation, inputs: inputs.into(), schema: schema.clone() }
    }

    /// A step that only reads the source's input at this position.
    pub fn read(input: usize, schema: &SchemaRef) -> Self {
        Self::new(Operation::Read(input), [], schema)
    }

    /// The source's inputs that the step reads.
    pub fn reads(&self) -> Vec<usize> {
        match self.operation {
            Operation::Read(at) => vec![at],
            _ => self.inputs.iter().flat_map(Self::reads).collect(),
        }
    }

    /// Whether the step can output a row, given which of the source's inputs have rows.
    pub fn may_give_rows(&self, has_rows: &[bool]) -> bool {
        let input = |at: usize| self.inputs[at].may_give_rows(has_rows);
        match &self.operation {
            Operation::Read(at) => has_rows[*at],
            Operation::Shared(_) => true,
            Operation::Union => (0..self.inputs.len()).any(input),
            Operation::Join(Join { kind, .. }) => match kind {
                JoinType::Inner | JoinType::LeftSemi | JoinType::RightSemi => input(0) && input(1),
                JoinType::Left | JoinType::LeftAnti | JoinType::LeftMark => input(0),
                JoinType::Right | JoinType::RightAnti | JoinType::RightMark => input(1),
                JoinType::Full => input(0) || input(1),
            },
            _ => input(0),
        }
    }
}

impl Operation {
    pub fn terms(&self) -> Vec<&Term> {
        match self {
            Self::Read(_)
            | Self::Shared(_)
            | Self::Limit(_)
            | Self::Sample(_)
            | Self::Unnest(_)
            | Self::Union => Vec::new(),
            Self::Leading(plan) => plan.keys.iter().chain([&plan.value]).chain(&plan.counted).collect(),
            Self::Filter(term) => vec![term],
            Self::Project(terms) | Self::Window(terms) => terms.iter().collect(),
            Self::Aggregate { keys, calls, .. } | Self::Merge { keys, calls, .. } => {
                keys.iter().chain(calls).collect()
            }
            Self::Sort(orders) | Self::Top(orders, _) => orders.iter().map(|order| &order.term).collect(),
            Self::Join(join) => join.on.iter().flatten().chain(&join.filter).collect(),
            Self::AsOf(join) => join.on.iter().flatten().chain(&join.times).collect(),
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs = |on: &[[Term; 2]]| on.iter().map(|[left, right]| format!("{left} = {right}")).join(", ");
        match self {
            Self::Read(_) => write!(f, "Read"),
            Self::Shared(at) => write!(f, "Broadcast: input {}", at + 1),
            Self::Filter(term) => write!(f, "Filter: {term}"),
            Self::Project(terms) => write!(f, "Project: {}", terms.iter().join(", ")),
            Self::Aggregate { keys, calls, partial } => {
                let name = if *partial { "Partial aggregate" } else { "Aggregate" };
                write!(f, "{name}: by=[{}], calls=[{}]", keys.iter().join(", "), calls.iter().join(", "))
            }
            Self::Merge { keys, calls, .. } => {
                write!(f, "Merge: by=[{}], calls=[{}]", keys.iter().join(", "), calls.iter().join(", "))
            }
            Self::Unnest(_) => write!(f, "Unnest"),
            Self::Sort(orders) => write!(f, "Sort: {}", orders.iter().join(", ")),
            Self::Top(orders, rows) => write!(f, "Top {rows}: {}", orders.iter().join(", ")),
            Self::Limit(rows) => write!(f, "Limit: {rows}"),
            Self::Sample(every) => write!(f, "Sample: one row in {every}"),
            Self::Leading(Leading { keys, value, is_greatest, count, .. }) => {
                let direction = if *is_greatest { " DESC" } else { "" };
                write!(f, "Leading {count}: by=[{}], order={value}{direction}", keys.iter().join(", "))
            }
            Self::Window(calls) => write!(f, "Window: {}", calls.iter().join(", ")),
            Self::Join(Join { kind, on, filter, band, null_aware, .. }) => {
                let way = if band.is_some() { "band join" } else { "join" };
                write!(
                    f,
                    "{kind} {way}: on=[{}]{}",
                    pairs(on),
                    if *null_aware { ", null-aware" } else { "" }
                )?;
                filter.iter().try_for_each(|filter| write!(f, ", filter={filter}"))
            }
            Self::AsOf(AsOf { on, times: [left, right], forward, strict, .. }) => {
                let (sign, or_equal) = (if *forward { "<" } else { ">" }, if *strict { "" } else { "=" });
                write!(f, "As-of join: on=[{}], match={left} {sign}{or_equal} {right}", pairs(on))
            }
            Self::Union => write!(f, "Union"),
        }
    }
}

impl fmt::Display for Routing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => write!(f, "Exchange: in any way"),
            Self::Hash { keys, partitions } => {
                write!(f, "Exchange: hash=[{}], partitions={partitions}", keys.iter().join(", "))
            }
            Self::Range(orders) => write!(f, "Exchange: range=[{}]", orders.iter().join(", ")),
            Self::Table { .. } => write!(f, "Exchange: by the table's partitions"),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "JoinType")]
enum Kind {
    Inner,
    Left,
    Right,
    Full,
    LeftSemi,
    RightSemi,
    LeftAnti,
    RightAnti,
    LeftMark,
    RightMark,
}

/// A definition leaves out its default fields, which only a format with field names can read back.
fn write_json<S: Serializer>(definition: &TableDefinition, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&serde_json::to_string(definition).map_err(ser::Error::custom)?)
}

fn read_json<'de, D: Deserializer<'de>>(from: D) -> Result<TableDefinition, D::Error> {
    serde_json::from_str(<&str>::deserialize(from)?).map_err(de::Error::custom)
}
