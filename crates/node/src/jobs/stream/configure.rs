//! Decides what a new or edited Job does to the stream of its name, and to the output that is there already.

use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::{StreamMode, StreamStart};
use dorsal_storage::{Catalog, Configuration, Restart, StoredStream, StreamSettings, Writer};
use jiff::Timestamp;

use super::spec::StreamSpec;
use super::windows::Windows;

/// A Job that names no mode keeps that of a stream which it has not edited. So a stream from format 1 stays `Append`.
pub(super) fn mode_of(spec: &StreamSpec, stored: Option<&StoredStream>) -> StreamMode {
    let kept = stored.filter(|stored| !is_edited(spec, stored)).map(StoredStream::mode);
    spec.stream.mode.or(kept).unwrap_or_default()
}

pub(super) fn is_edited(spec: &StreamSpec, stored: &StoredStream) -> bool {
    let work = stored.settings.as_ref().map(|settings| settings.work).or_else(|| stored.job.fingerprint());
    stored.definition != spec.definition || work.is_some_and(|work| work != spec.work)
}

/// `None` if the log has the stream as the Job wants it.
pub(super) fn configuration(
    spec: &StreamSpec,
    mode: StreamMode,
    catalog: &Catalog,
    now: Timestamp,
) -> Result<Option<Configuration>> {
    let StreamSpec { work, query, is_suspended, .. } = *spec;
    let settings = StreamSettings { mode, work, query, window: spec.stream.window.clone(), is_suspended };
    let (stored, choice) = (catalog.stream(&spec.name), Choice { spec, mode, catalog, now });
    let restart = match stored {
        Some(stored) if stored.job == spec.job && stored.settings.as_deref() == Some(&settings) => {
            if mode == StreamMode::Append || choice.writer().is_some() {
                return Ok(None);
            }
            // The output has been dropped, and its new table is filled anew.
            Some(choice.start()?)
        }
        Some(stored) => choice.edit(stored)?,
        None => Some(choice.start()?),
    };
    let version = stored.map(|stored| stored.version);
    Ok(Some(Configuration { version, definition: spec.definition.clone(), settings, restart }))
}

struct Choice<'a> {
    spec: &'a StreamSpec,
    mode: StreamMode,
    catalog: &'a Catalog,
    now: Timestamp,
}

impl Choice<'_> {
    fn start(&self) -> Result<Restart> {
        let (source, is_earliest) =
            (&self.spec.definition.table, self.spec.stream.start == StreamStart::Earliest);
        match self.writer().filter(|writer| self.has_output(writer)) {
            Some(writer)
                if writer.mode == StreamMode::Update
                    && (self.mode != writer.mode || writer.source != *source) =>
            {
                Err(self.refuse_over_output("another mode or table"))
            }
            Some(writer) if writer.mode == StreamMode::Update => self.rebuild(writer),
            Some(writer) if writer.source == *source && column_of(writer) == self.column() => {
                Ok(Restart { reads_table: is_earliest || self.mode == StreamMode::Update, ..resumed(writer) })
            }
            _ => Ok(Restart {
                floor: (is_earliest || self.spec.windows.is_some()).then_some(i64::MIN),
                since: self.since(),
                dropped_until: None,
                reads_table: is_earliest,
                is_rebuild: false,
            }),
        }
    }

    fn edit(&self, stored: &StoredStream) -> Result<Option<Restart>> {
        let (name, old, new) = (&self.spec.name, &stored.definition, &self.spec.definition);
        if (&old.table, &old.into) != (&new.table, &new.into) {
            return Err(FailureKind::Invalid.because(format!(
                "an earlier stream {name} has not ended, and has another table or into; use another name, or end it \
                 with `dorsal cancel {name}`"
            )));
        }
        match (stored.mode(), self.mode) {
            (StreamMode::Update, StreamMode::Append) => Err(self.refuse_over_output("another mode")),
            (StreamMode::Update, StreamMode::Update) => {
                let is_same = |settings: &StreamSettings| {
                    let grid = settings.window.as_ref().and_then(|window| window.grid().ok());
                    let own = self.spec.windows.as_ref().map(|windows| &windows.grid);
                    (settings.query, &old.window, grid.as_ref()) == (self.spec.query, &new.window, own)
                };
                match self.writer() {
                    Some(_) if stored.settings.as_deref().is_some_and(is_same) => Ok(None),
                    Some(writer) => self.rebuild(writer).map(Some),
                    None => self.start().map(Some),
                }
            }
            _ if old.window.as_ref().map(|(column, _)| column) != self.column() => {
                Err(self.refuse_over_output("another window.column"))
            }
            (StreamMode::Append, StreamMode::Append) => Ok(None),
            // What it has written cannot be traced, so it goes on from its position.
            (StreamMode::Append, StreamMode::Update) => Ok(Some(Restart {
                floor: None,
                since: self.since().filter(|_| stored.clock.closed_until.is_none()),
                dropped_until: self.writer().and_then(|writer| writer.dropped_until),
                reads_table: true,
                is_rebuild: false,
            })),
        }
    }

    fn rebuild(&self, writer: &Writer) -> Result<Restart> {
        let restart = Restart { is_rebuild: self.has_output(writer), ..resumed(writer) };
        let source = self.catalog.table(&writer.source);
        let old = writer
            .window
            .as_ref()
            .map(Windows::of)
            .transpose()
            .map_err(|cause| FailureKind::Internal.because(cause))?;
        let kept_until = old.as_ref().map_or(writer.floor, |old| old.kept_until(writer, source));
        if column_of(writer) != self.column() {
            let is_whole = kept_until == i64::MIN
                && writer.since.is_none()
                && source.is_none_or(|source| source.expired.is_none());
            return if is_whole {
                Ok(restart)
            } else {
                Err(self.refuse_over_output("another window.column"))
            };
        }
        Ok(match old.zip(self.spec.windows.as_ref()) {
            // The new windows begin where the last of the old ones that must stay ends.
            Some((old, new)) if old.grid != new.grid && kept_until > i64::MIN => {
                let is_moved = old.grid.clone().looking_back(0) != new.grid.clone().looking_back(0);
                let end = if is_moved { old.grid.end(kept_until - 1) } else { kept_until };
                Restart { floor: Some(end.max(kept_until)), ..restart }
            }
            _ => restart,
        })
    }

    fn writer(&self) -> Option<&Writer> {
        self.catalog.writer(&self.spec.name, &self.spec.definition.into)
    }

    /// In the mode `Append`, any row may be the stream's.
    fn has_output(&self, writer: &Writer) -> bool {
        let mut segments =
            self.catalog.table(&self.spec.definition.into).into_iter().flat_map(|table| table.segments());
        segments.any(|segment| {
            writer.mode == StreamMode::Append
                || segment.traced.as_ref().is_some_and(|traced| traced.may_have_writer(writer.id))
        })
    }

    fn column(&self) -> Option<&String> {
        self.spec.windows.as_ref().map(|windows| &windows.column)
    }

    fn since(&self) -> Option<i64> {
        let source = self
            .catalog
            .table(&self.spec.definition.table)
            .filter(|_| self.spec.stream.start == StreamStart::Latest)?;
        source.latest_time(self.column()?, self.now.as_nanosecond() as i64)
    }

    fn refuse_over_output(&self, difference: &str) -> Failure {
        let (name, into) = (&self.spec.name, &self.spec.definition.into);
        FailureKind::Invalid.because(format!(
            "stream {name} has written to table {into} with {difference}, and cannot replace those rows; undo the \
             change, or end the stream and empty the table before you apply it again"
        ))
    }
}

fn column_of(writer: &Writer) -> Option<&String> {
    writer.window.as_ref().map(|window| &window.column)
}

fn resumed(writer: &Writer) -> Restart {
    let &Writer { floor, since, dropped_until, .. } = writer;
    Restart { floor: Some(floor), since, dropped_until, reads_table: true, is_rebuild: false }
}
