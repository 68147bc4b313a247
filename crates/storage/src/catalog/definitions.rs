//! Creates, alters and drops the catalog's tables and views.
//!
//! A change of a column rewrites no file. It rewrites the entry of each segment instead, so that an entry's statistics are
//! always in the order and the types of the table's present columns.

use std::sync::Arc;

use dorsal_model::{ColumnChange, TableDefinition};
use jiff::Timestamp;

use super::{Catalog, StoredTable};
use crate::{DefinitionChange, FileId, LoadTrace, Segment, StoredView, TableDelta};

impl Catalog {
    pub fn view(&self, name: &str) -> Option<&StoredView> {
        self.views.get(name)
    }

    pub fn views(&self) -> impl Iterator<Item = (&String, &StoredView)> {
        self.views.iter()
    }

    /// Whether `name` stands for the same thing in both catalogs, whatever rows a table has.
    pub fn defines_alike(&self, other: &Self, name: &str) -> bool {
        let [own, other] = [self, other].map(|catalog| {
            let table = catalog.table(name).map(|table| (table.shape, &table.definition, &table.settings));
            (table, catalog.view(name))
        });
        own == other
    }

    /// The name of a stream that follows the table or writes to it.
    pub fn stream_on(&self, table: &str) -> Option<&String> {
        let mut streams = self.streams.iter();
        streams
            .find(|(_, stream)| stream.definition.table == table || stream.definition.into == table)
            .map(|(name, _)| name)
    }

    /// Applies a change that has been checked, as a part of the record `sequence`. Returns the files that it releases.
    pub fn define(&mut self, change: &DefinitionChange, sequence: u64, time: Timestamp) -> Vec<FileId> {
        match change.clone() {
            DefinitionChange::CreateTable { name, definition, key, settings, loads } => {
                let table = StoredTable {
                    key: key.map(Arc::new),
                    settings: Some(Arc::new(settings)),
                    loads: loads.into_iter().map(|id| (id, None)).collect(),
                    has_row_ids: true,
                    shape: sequence,
                    ..StoredTable::new(Arc::new(definition))
                };
                self.tables.insert_mut(name, table);
            }
            DefinitionChange::DropTable { name } => return self.drop_table(&name, time),
            DefinitionChange::RenameTable { name, to } => {
                let table = self.table(&name).cloned();
                self.drop_table(&name, time);
                table.into_iter().for_each(|table| {
                    self.tables.insert_mut(to.clone(), StoredTable { shape: sequence, ..table })
                });
            }
            DefinitionChange::ChangeColumn { name, change } => self.change_column(&name, &change, sequence),
            DefinitionChange::SetSettings { name, settings } => {
                if let Some(table) = self.tables.get_mut(&name) {
                    table.settings = settings.map(Arc::new);
                }
            }
            DefinitionChange::SetView { name, view: Some(view) } => self.views.insert_mut(name, view),
            DefinitionChange::SetView { name, view: None } => _ = self.views.remove_mut(&name),
            DefinitionChange::SetHistory { name, length } => {
                self.tables.get_mut(&name).into_iter().for_each(|table| table.history = length);
            }
            DefinitionChange::RestoreTable { name, restoration } => {
                return self.restore(name, &restoration.table, sequence, time);
            }
            DefinitionChange::PurgeTable { name } => {
                if let Some(table) = self.tables.get_mut(&name) {
                    // A rewrite that began before the purge could bring deleted rows back into a file.
                    table.shape = sequence;
                    table.change_traces(LoadTrace::without_values);
                }
            }
        }
        Vec::new()
    }

    /// Rows keep their ids, so a stream knows a restored row for the one that it has seen before.
    fn restore(&mut self, name: String, delta: &TableDelta, sequence: u64, time: Timestamp) -> Vec<FileId> {
        let old = self.table(&name).cloned();
        let Some(mut table) = delta.applied_to(old.as_ref()) else { return Vec::new() };
        let ends = table.segments().filter_map(|segment| Some(segment.id_range()?.end() + 1));
        self.next_row_id = ends.fold(self.next_row_id, u64::max);
        table.number_rows(&mut self.next_row_id);
        table.shape = sequence;
        if let Some(old) = &old {
            // What streams have done with the table stays done.
            (table.writers, table.expired) = (old.writers.clone(), old.expired.clone());
        }
        let before = old.map(|old| old.partitions).unwrap_or_default();
        self.tell_of_restore(&name, &before, &table, sequence, time);
        let replaced = before.unlike(&table.partitions).flat_map(|(_, segments)| segments);
        let freed = replaced.map(|segment| segment.file.id).collect();
        self.tables.insert_mut(name, table);
        freed
    }

    pub(super) fn drop_table(&mut self, name: &str, time: Timestamp) -> Vec<FileId> {
        let mut freed = self.tell_of_drop(name, time);
        freed.extend(
            self.table(name).into_iter().flat_map(StoredTable::segments).map(|segment| segment.file.id),
        );
        self.tables.remove_mut(name);
        self.footprints.forget(name);
        freed
    }

    fn change_column(&mut self, name: &str, change: &ColumnChange, sequence: u64) {
        let Some(table) = self.tables.get_mut(name) else { return };
        let Ok(definition) = table.definition.changed(change) else { return };
        let before = std::mem::replace(&mut table.definition, Arc::new(definition));
        if !matches!(change, ColumnChange::Add(_)) {
            table.shape = sequence;
            table.follow(change, &before);
            self.tell_of_column_change(name, change, &before);
        }
    }

    fn tell_of_column_change(&mut self, table: &str, change: &ColumnChange, before: &TableDefinition) {
        for (output, stream, mut writer) in self.writers_from(table) {
            writer.window.iter_mut().for_each(|window| change.rename(&mut window.column));
            self.set_writer(&stream, &output, writer);
        }
        for name in self.followers(table) {
            let Some(stream) = self.streams.get_mut(&name) else { continue };
            // A batch that is under way then fails to commit.
            stream.version += 1;
            stream.definition.window.iter_mut().for_each(|(column, _)| change.rename(column));
            stream.map_segments(|segment| segment.after(change, before));
        }
    }
}

impl StoredTable {
    fn change_traces(&mut self, change: impl Fn(&LoadTrace) -> LoadTrace) {
        let changed =
            self.loads.iter().map(|(id, trace)| (id.clone(), trace.as_deref().map(&change).map(Arc::new)));
        self.loads = changed.collect();
    }

    /// Brings all that refers to a column into line with the change.
    fn follow(&mut self, change: &ColumnChange, before: &TableDefinition) {
        self.partitions = self.partitions.map(|segment: &Arc<Segment>| segment.after(change, before));
        self.change_traces(|trace| trace.after(change, before));
        // Only a manifest that asks for another key can drop a column of the present one.
        self.key.take_if(|key| matches!(change, ColumnChange::Drop(name) if key.columns.contains(name)));
        let key = self.key.iter_mut().flat_map(|key| &mut Arc::make_mut(key).columns);
        let retention = self.settings.iter_mut().flat_map(|settings| &mut Arc::make_mut(settings).retention);
        key.chain(retention.map(|retention| &mut retention.column)).for_each(|name| change.rename(name));
        if let (Some(expired), ColumnChange::Rename { from, to }) = (&mut self.expired, change)
            && let Some(time) = expired.times.remove(from)
        {
            expired.times.insert(to.clone(), time);
        }
    }
}
