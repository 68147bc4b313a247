//! What a backup and a restore need to know of a transaction's tables.

use std::sync::Arc;

use dorsal_error::Result;
use dorsal_model::TableSettings;
use dorsal_storage::Image;
use jiff::Timestamp;

use super::rights::Rights;
use super::state::Transaction;

impl Transaction {
    /// The snapshot, with what the resources say. `time` is from before the snapshot was taken.
    pub(crate) fn image(&self, time: Timestamp) -> Image {
        let (catalog, tables) = (self.snapshot(), &self.tables);
        let declared = tables.declared().keys().filter(|name| tables.owner(name, catalog).is_some());
        Image {
            declared_tables: declared
                .filter_map(|name| Some((name.clone(), tables.spec(name, catalog).ok()?)))
                .collect(),
            declared_views: tables
                .declared_views()
                .iter()
                .map(|(name, view)| (name.clone(), view.definition.clone()))
                .collect(),
            ..Image::of(catalog, time)
        }
    }

    pub(crate) fn declares_view(&self, name: &str) -> bool {
        self.tables.declared_views().contains_key(name)
    }

    pub(crate) fn check_is_free(&self, name: &str) -> Result<()> {
        Rights::of(self.job.caller(), &self.tables, self.catalog())?.check_is_free(name)
    }

    /// A table that asks for more replicas than the pool has workers could not be written, so it gets the default.
    pub(crate) fn fitted(&self, mut settings: TableSettings) -> Result<Arc<TableSettings>> {
        let workers = self.workers()?;
        settings.replication_factor.take_if(|asked| *asked > workers && !self.tables.ignores_replication());
        Ok(Arc::new(settings))
    }

    /// How many workers should take the files of a table that is not there yet.
    pub(crate) fn copies_for(&self, name: &str, settings: Option<&TableSettings>) -> Result<usize> {
        let declared = self.tables.declared().get(name).map(|table| table.replication_factor);
        Ok(self.tables.replicas(declared.or_else(|| settings?.replication_factor)).min(self.workers()?))
    }
}
