//! A stream's Job, parsed.

use dorsal_error::{FailureKind, Result};
use dorsal_model::{Checksum, Emit, JobId, Stream, StreamMode, table_name};
use dorsal_sql::Script;
use dorsal_storage::StreamDefinition;

use super::windows::Windows;
use crate::jobs::order::JobOrder;

pub(super) struct StreamSpec {
    pub job: JobId,
    pub name: String,
    pub stream: Stream,
    pub is_suspended: bool,
    pub definition: StreamDefinition,
    pub script: Script,
    pub windows: Option<Windows>,
    /// See [`StreamSettings`](dorsal_storage::StreamSettings).
    pub work: Checksum,
    pub query: Checksum,
}

impl StreamSpec {
    /// It must run on a job's threads.
    pub fn parse(order: JobOrder, stream: Stream) -> Result<Self> {
        let (table, into) = (table_name(&stream.table), table_name(&stream.into));
        let script = Script::parse_query(&stream.sql, &order.parameters, "stream.sql")?;
        if !script.tables().contains(&table) {
            return Err(FailureKind::Invalid
                .because(format!("stream.sql must read {table}, the table that it follows")));
        }
        let windows = stream.window.as_ref().map(Windows::of).transpose();
        let windows = windows.map_err(|cause| FailureKind::Invalid.because(cause))?;
        let window = windows.as_ref().map(|windows| (windows.column.clone(), windows.grid.size));
        Ok(Self {
            work: order.fingerprint(),
            query: Checksum::of(serde_json::json!([stream.sql, order.parameters]).to_string().as_bytes()),
            job: order.id,
            name: order.name,
            is_suspended: order.is_suspended,
            definition: StreamDefinition { table, into, window },
            stream,
            script,
            windows,
        })
    }

    pub fn is_live(&self) -> bool {
        self.stream.emit == Some(Emit::Live)
    }

    /// The mode `Append` traces rows only to leave out those of the windows that it has looked back at.
    pub fn is_traced(&self, mode: StreamMode) -> bool {
        mode == StreamMode::Update || self.windows.as_ref().is_some_and(|windows| windows.grid.lookback > 0)
    }
}
