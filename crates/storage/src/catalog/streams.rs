//! Applies a stream's own commits to the catalog. Each step returns the files that it releases.

use std::sync::Arc;

use dorsal_model::{JobId, StreamMode, StreamStart};
use jiff::Timestamp;

use super::followers::in_parts;
use super::{Catalog, StoredTable};
use crate::{
    Configuration, Ending, EventClock, FileId, Outcome, QueuedChange, Restart, Segment, StoredStream,
    StreamChange, StreamStep, Writer,
};

impl Catalog {
    pub(super) fn change_stream(
        &mut self,
        job: &JobId,
        change: &StreamChange,
        time: Timestamp,
    ) -> Vec<FileId> {
        let StreamChange { name, step } = change;
        if let Some(stream) = self.streams.get_mut(name).filter(|stream| stream.job != *job) {
            // A new Job takes over the stream. Record the former Job as deleted, so that its attempts cannot take the
            // stream back.
            let former = std::mem::replace(&mut stream.job, job.clone());
            self.end(former, Arc::new(Outcome::new(name.clone(), Ending::Deleted)), time);
        }
        match (step, self.streams.get_mut(name)) {
            (StreamStep::Batch(batch), Some(stream)) => return stream.advance(batch),
            (StreamStep::Configure(configuration), _) => {
                return self.configure(job, name, configuration, time);
            }
            (StreamStep::Start { definition, start }, None) => {
                let mut stream = StoredStream::new(job.clone(), definition.clone());
                let table = self.table(&definition.table).filter(|_| *start == StreamStart::Earliest);
                let added = table.into_iter().flat_map(StoredTable::segments).cloned().collect();
                stream.queue(QueuedChange { time, added, removed: Arc::default() });
                self.streams.insert_mut(name.clone(), stream);
            }
            _ => {}
        }
        Vec::new()
    }

    fn configure(&mut self, job: &JobId, name: &str, new: &Configuration, time: Timestamp) -> Vec<FileId> {
        let Configuration { definition, settings, restart, .. } = new.clone();
        let mut stream = match self.stream(name) {
            Some(stream) => StoredStream { version: stream.version + 1, definition, ..stream.clone() },
            None => StoredStream::new(job.clone(), definition),
        };
        let earlier = self.writer(name, &stream.definition.into);
        let mut writer = Writer {
            id: earlier.map_or_else(|| self.next_writer_id(&stream.definition.into), |writer| writer.id),
            source: stream.definition.table.clone(),
            mode: settings.mode,
            window: settings.window.clone(),
            floor: earlier.map_or(i64::MIN, |writer| writer.floor),
            since: earlier.and_then(|writer| writer.since),
            dropped_until: earlier.and_then(|writer| writer.dropped_until),
        };
        stream.settings = Some(Arc::new(settings));
        let freed = restart.map(|restart| self.restart(&mut stream, &mut writer, &restart, time));
        self.set_writer(name, &stream.definition.into, writer);
        self.streams.insert_mut(name.into(), stream);
        freed.unwrap_or_default()
    }

    fn restart(
        &self,
        stream: &mut StoredStream,
        writer: &mut Writer,
        restart: &Restart,
        time: Timestamp,
    ) -> Vec<FileId> {
        (writer.since, writer.dropped_until) = (restart.since, restart.dropped_until);
        writer.floor = restart.floor.unwrap_or_else(|| self.position(stream, writer));
        let (has_windows, earlier, freed) = (writer.window.is_some(), stream.unread.clone(), stream.clear());
        let is_unread = |segment: &&Arc<Segment>| {
            has_windows || segment.id_range().is_none_or(|ids| ids.end().cast_signed() >= writer.floor)
        };
        // The table cannot tell which rows have left it, nor which of its rows came before they had ids.
        for change in earlier.iter().filter(|_| !has_windows) {
            let added = change.added.iter().filter(|segment| segment.row_ids.is_none()).cloned().collect();
            stream.queue(QueuedChange { added, ..change.clone() });
        }
        let table = self.table(&stream.definition.table).filter(|_| restart.reads_table);
        let backlog: Vec<_> =
            table.into_iter().flat_map(StoredTable::segments).filter(is_unread).cloned().collect();
        stream.clock = EventClock::default();
        match writer.mode {
            StreamMode::Update => {
                in_parts(&[], &backlog, time).into_iter().for_each(|part| stream.queue(part))
            }
            // Its position is one id, which could not describe a backlog that has been read in part.
            StreamMode::Append => {
                stream.queue(QueuedChange { time, added: backlog.into(), removed: Arc::default() });
                stream.clock.closed_until =
                    Some(writer.floor).filter(|&floor| has_windows && floor > i64::MIN);
            }
        }
        (stream.is_rebuilding, stream.behind_since) =
            (restart.is_rebuild, restart.is_rebuild.then_some(time));
        freed
    }

    /// The least trace for which a stream in the mode `Append` has written nothing.
    fn position(&self, stream: &StoredStream, writer: &Writer) -> i64 {
        writer.floor.max(match writer.window {
            Some(_) => stream.clock.closed_until.unwrap_or(i64::MIN),
            None => stream.first_unread_id().unwrap_or(self.next_row_id).cast_signed(),
        })
    }

    /// Output in the mode `Append` cannot be replaced, so the next stream of the name must begin after it.
    pub(super) fn remember_position(&mut self, name: &str, stream: &StoredStream) {
        let into = &stream.definition.into;
        if let Some(writer) = self.writer(name, into).filter(|writer| writer.mode == StreamMode::Append) {
            let writer = Writer { floor: self.position(stream, writer), ..writer.clone() };
            self.set_writer(name, into, writer);
        }
    }

    pub fn writer(&self, stream: &str, table: &str) -> Option<&Writer> {
        self.table(table)?.writers.get(stream)
    }

    pub(super) fn set_writer(&mut self, stream: &str, table: &str, writer: Writer) {
        if let Some(table) = self.tables.get_mut(table) {
            table.writers.insert_mut(stream.into(), writer);
        }
    }

    fn next_writer_id(&self, table: &str) -> i64 {
        self.table(table).map_or(0, |table| table.writers.size() as i64)
    }

    /// The streams whose rows in the table only they may change.
    pub fn owners(&self, table: &str) -> Vec<(&String, &Writer)> {
        let writers = self.table(table).into_iter().flat_map(|table| table.writers.iter());
        let is_running = |name| self.stream(name).is_some_and(|stream| stream.definition.into == table);
        writers
            .filter(|(name, writer)| writer.mode == StreamMode::Update && is_running(name.as_str()))
            .collect()
    }
}
