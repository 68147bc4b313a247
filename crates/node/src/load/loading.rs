//! The steps that all loads share: checking the id, checking the condition to replace, and changing the table.

use std::sync::Arc;

use arrow::array::RecordBatch;
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::{LoadCounts, MAX_LOAD_ID};
use dorsal_protocol::LoadOptions;
use dorsal_sql::{Parameters, Predicate};
use dorsal_storage::Segment;
use futures::Stream;

use crate::commit::Arrival;
use crate::tables::KnownTable;
use crate::transaction::Transaction;
use crate::write::{TableWriter, count_rows, row_text};

/// Its methods must be polled on the job's threads.
pub(crate) struct Loading {
    /// With the key that the new segments keep to.
    pub table: KnownTable,
    id: Option<String>,
    replace: Option<Predicate>,
}

pub(super) const REPEATED: LoadCounts =
    LoadCounts { files: 0, bytes: 0, rows: 0, replaced_rows: 0, repeated: true, notes: Vec::new() };

impl Loading {
    /// Finds what is wrong with the options before any row is read.
    pub async fn begin(
        transaction: &Transaction,
        options: LoadOptions,
        parameters: &Parameters,
    ) -> Result<Self> {
        let LoadOptions { table, id, replace, .. } = options;
        if id.as_ref().is_some_and(|id| !(1..=MAX_LOAD_ID).contains(&id.chars().count())) {
            return Err(FailureKind::Invalid
                .because(format!("a load's id must have from 1 to {MAX_LOAD_ID} characters")));
        }
        let target = transaction.target(&table)?;
        // The condition has met no row yet.
        let in_replace = |failure: Failure| {
            let message = format!("the condition to replace is wrong: {failure}");
            failure.kind.openly(message)
        };
        let replace = replace.map(|text| Predicate::parse(&table, &text, parameters)).transpose();
        let loading = Self { replace: replace.map_err(|error| in_replace(error.into()))?, table: target, id };
        loading.check(transaction, &[]).await.map_err(in_replace)?;
        Ok(loading)
    }

    /// A repeat must not report success for rows that the table no longer has.
    pub fn is_repeat(&self, transaction: &Transaction) -> Result<bool> {
        let Some((id, table)) = self.id.as_ref().zip(transaction.stored_table(&self.table.name)) else {
            return Ok(false);
        };
        if table.has_lost(id) {
            let message = format!(
                "table {} took a load with the id {id:?} before, but all those rows have been deleted since, so \
                 nothing was loaded; to load them again, give another id",
                self.table.name
            );
            return Err(Failure::refusal(message));
        }
        Ok(table.loads.contains_key(id))
    }

    /// Checks that every new row matches the condition to replace. The condition runs on a view of the table that has
    /// only the new rows, so that it means exactly what it means for the old ones.
    pub async fn check(&self, transaction: &Transaction, new: &[Arc<Segment>]) -> Result<()> {
        let Some(replace) = &self.replace else { return Ok(()) };
        let only_new = transaction.without_writes();
        only_new.narrow(&self.table.name, new.to_vec().into())?;
        match only_new.count(replace.count_others()?).await? {
            0 => Ok(()),
            others => {
                let summary = format!("the condition to replace does not match {others} of the new rows");
                let unstable = || FailureKind::Invalid.because("the condition to replace is not stable");
                let example = row_text(
                    only_new.first_rows(replace.first_other()?).await?.ok_or_else(unstable)?.columns(),
                    0,
                );
                Err(FailureKind::Invalid
                    .because(format!("{summary}, such as ({example})"))
                    .summarised(summary))
            }
        }
    }

    /// Does a whole load of rows that have the table's columns.
    pub async fn take(
        &self,
        transaction: &Arc<Transaction>,
        rows: impl Stream<Item = Result<RecordBatch>> + Unpin,
    ) -> Result<LoadCounts> {
        let added = TableWriter::new(&transaction.writer, &self.table).push_all(rows).await?.finish().await?;
        self.check(transaction, &added).await?;
        self.apply(transaction, added).await
    }

    /// Makes the changes that are to be committed.
    pub async fn apply(
        &self,
        transaction: &Arc<Transaction>,
        added: Vec<Arc<Segment>>,
    ) -> Result<LoadCounts> {
        let mut counts = LoadCounts { rows: count_rows(&added), ..LoadCounts::default() };
        if let Some(replace) = &self.replace {
            counts.replaced_rows = transaction.count(replace.delete_matches()?).await?;
        }
        let mut write = transaction.write_to(&self.table.name)?;
        let (now, written) = (&write.table.layout, &self.table.layout);
        if now.key() != written.key() || now.definition().extends(written.definition()).is_err() {
            let message = format!(
                "the key or the columns of table {} changed during the load; nothing was written, so load again",
                self.table.name
            );
            return Err(FailureKind::Unavailable.openly(message));
        }
        self.id.iter().for_each(|id| write.name_load(id.clone(), &added));
        write.add(added, Arrival::Insert, &transaction.finder).await?;
        transaction.keep(write);
        Ok(counts)
    }
}
