//! The interface between a front end and the worker behind it.

use std::sync::Weak;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use dorsal_error::Result;
use dorsal_model::{JobId, Key, LoadCounts, Moment, Share, SubtaskCounts, TableDefinition};
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

use crate::caller::Caller;

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Dropping the future or the rows of a call cancels its job, unless that has begun to commit.
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    /// Fails while the worker is starting, and so cannot answer any call.
    fn check_is_serving(&self) -> Result<()>;

    /// Fails once the worker is stopping, and so starts no new job.
    fn check_takes_jobs(&self) -> Result<()>;

    /// Every table and view that SQL can see. A view has its columns only `with_columns`, since that takes planning.
    async fn tables(&self, client: Client, with_columns: bool) -> Result<Vec<Listed>>;

    fn table_definition(&self, table: &str) -> Result<TableDefinition>;

    /// The key that is in force.
    fn table_key(&self, table: &str) -> Option<Key>;

    /// Plans a script without running it.
    async fn describe(&self, client: Client, sql: String) -> Result<ScriptSchemas>;

    /// Runs a script as one transaction, and gives the rows of its last statement.
    async fn query(&self, client: Client, statement: Statement) -> Result<Rows>;

    /// Runs a script as one transaction, and gives the number of rows that its last statement added, changed or deleted.
    /// The answer is `None` if that statement is a query.
    async fn update(&self, client: Client, statement: Statement) -> Result<Option<i64>>;

    /// Adds the rows to a table in one commit.
    async fn load(&self, client: Client, options: LoadOptions, rows: Rows) -> Result<LoadCounts>;

    /// Follows a table's changes until the call is dropped or fails.
    async fn watch(&self, client: Client, options: WatchOptions) -> Result<Feed>;

    /// Gives the id of a new transaction, which later calls can be [`Within`].
    fn begin_transaction(&self, client: &Client) -> Result<String>;

    async fn commit(&self, client: Client, transaction: &str) -> Result<()>;

    /// It also takes a transaction that has been lost, or is not known.
    fn roll_back(&self, client: &Client, transaction: &str);

    /// The subtasks of a job that this worker coordinates. `job` is an id, a Job's name or a [tag](Client::tag).
    fn progress(&self, caller: &Caller, job: &str) -> Option<SubtaskCounts>;

    /// Stops a running job on any worker. `job` is an id or a Job's name.
    async fn cancel(&self, caller: Caller, job: &str) -> Result<()>;

    /// Stops the caller's jobs that have this [tag](Client::tag), now and later.
    async fn cancel_ticket(&self, caller: Caller, tag: String) -> Result<TicketState>;

    /// The whole result of a Job that succeeded. `name` is for messages.
    async fn job_result(&self, job: &JobId, name: &str) -> Result<Rows>;

    async fn job_log(&self, job: &JobId) -> Result<JobLog>;
}

/// The user who waits for a query or a load, and what they have asked for.
#[derive(Clone)]
pub struct Client {
    pub caller: Caller,
    pub share: Share,
    /// The name by which the client knows the job. It is not the job's id, since a client can write any ticket it likes.
    pub tag: Option<String>,
    /// It stands for the client's connection, and lives as long as that.
    pub connection: Weak<()>,
    pub within: Within,
    /// The moment as of which its scripts read every table.
    pub as_of: Option<Moment>,
    /// See [`QUERY_ID_HEADER`](crate::flight::QUERY_ID_HEADER).
    pub query_id: Option<Vec<u8>>,
}

impl Client {
    /// A caller within the process.
    pub fn local(caller: Caller) -> Self {
        Self {
            caller,
            share: Share::DEFAULT,
            tag: None,
            connection: Weak::new(),
            within: Within::Nothing,
            as_of: None,
            query_id: None,
        }
    }
}

/// The transaction that a call belongs to.
#[derive(Clone)]
pub enum Within {
    /// The call is a transaction of its own.
    Nothing,
    Transaction(String),
    /// The call cannot name its transaction, and so joins any that its connection has open.
    Connection {
        prepared_in: Option<String>,
    },
}

#[derive(Clone)]
pub struct Statement {
    pub sql: String,
    /// Values for the parameters. The script runs once for each row, all in one transaction.
    pub arguments: Option<RecordBatch>,
}

pub struct Listed {
    pub schema: &'static str,
    pub name: String,
    pub is_view: bool,
    pub columns: SchemaRef,
}

pub struct ScriptSchemas {
    pub parameters: Schema,
    pub result: SchemaRef,
}

/// Rows on their way to or from a client.
pub struct Rows {
    pub schema: SchemaRef,
    pub batches: Batches,
}

/// What became of a cancelled ticket's jobs. If workers give different answers, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TicketState {
    Stopped,
    /// A fetch ended without the answer to its commit, so its writes may stand.
    InDoubt,
    /// A fetch had reached its end before, so its writes stand.
    Succeeded,
    /// A fetch has been told to stop, but a write that has begun to commit goes through.
    MayRun,
}

/// What a Job has to tell that may quote rows, and so is kept out of its status.
#[derive(Debug, Serialize, Deserialize)]
pub struct JobLog {
    /// The end of what its Python has printed in its last attempt.
    pub printed: String,
    /// Why it failed, in full.
    pub error: Option<String>,
}

/// What a load is to do with its rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LoadOptions {
    pub table: String,
    /// If the table has taken a load with this id, the reply comes at once and nothing is loaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The condition that the rows to take out match, and all the new ones must.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replace: Option<String>,
    /// Whether a table that does not exist is made, with the columns of the rows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub creates: bool,
    #[serde(default, skip_serializing_if = "IfExists::is_append")]
    pub if_exists: IfExists,
}

/// What a load does to a table that exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum IfExists {
    #[default]
    Append,
    Fail,
    /// A table that SQL has made is made again. A table that a manifest declares keeps its columns, and loses its rows.
    Replace,
}

impl IfExists {
    fn is_append(&self) -> bool {
        *self == Self::Append
    }
}

/// What a subscriber wants to hear of.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WatchOptions {
    pub table: String,
    /// The condition that the added and removed rows must match.
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    /// A position from an earlier feed of the table. The default is the latest commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// Whether the feed begins with the rows that the table has, as added rows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub snapshot: bool,
    /// Whether to leave out the rows. After the first, a position then comes only if the table's rows have changed.
    #[serde(rename = "positionsOnly", default, skip_serializing_if = "std::ops::Not::not")]
    pub positions_only: bool,
}

/// A table's changes on their way to a subscriber.
pub struct Feed {
    /// `_change`, which is `add` or `remove`, and then the table's columns.
    pub schema: SchemaRef,
    pub items: BoxStream<'static, Result<FeedItem>>,
}

pub enum FeedItem {
    Rows(RecordBatch),
    /// The rows so far are those of whole commits, and a feed that begins here has all the later ones.
    Position(String),
}
