//! Compares the files on a volume with those that the log and the placement say it should hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dorsal_cluster::{PlacedFile, Pool};
use dorsal_model::{Duty, HistorySize, Holdings, PartitionKey, Slot, SlotReport, TIMELINE_SLOT, TableReport};
use dorsal_storage::{Catalog, FileId, Kept, Point, Segment, StoredFile, StoredTable};

use crate::tables::{KnownTable, Tables};

#[derive(Debug, Default)]
pub(crate) struct Inventory {
    /// Whether the worker had caught up with the log before this was taken.
    pub was_serving: bool,
    pub holdings: Holdings,
    /// The files that the log names and that are here.
    pub held: Vec<StoredFile>,
    /// The files that this worker should hold and does not.
    pub lacking: Vec<StoredFile>,
    /// Copies that others should hold instead.
    pub surplus: Vec<PlacedFile>,
    /// Files that no snapshot in use names, and no commit ever will.
    pub unused: Vec<FileId>,
    /// For the other files that the log does not name, the horizons at which they become unused.
    pub awaited_horizons: BTreeSet<u64>,
    /// The files that are here only for a table's history, and that no named snapshot has.
    pub history: Vec<HistoryFile>,
    /// What is here of the pool's history.
    pub held_history: HistorySize,
}

#[derive(Debug)]
pub(crate) struct HistoryFile {
    pub table: String,
    /// The table's history must be forgotten up to here for the file to go.
    pub until: Point,
    pub bytes: u64,
}

/// Where a file should be. Several tables, and several states of one, may have the same file.
struct Need<'a> {
    file: &'a StoredFile,
    slot: Slot,
    copies: usize,
    may_be_surplus: bool,
    reason: Reason<'a>,
}

/// Of several reasons to keep a file, the greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reason<'a> {
    History { until: Point, table: &'a str },
    Snapshot,
    Present,
}

struct Builder<'a> {
    pool: &'a Pool,
    present: BTreeSet<FileId>,
    /// The segments that streams still need, by table.
    followed: BTreeMap<&'a str, Vec<&'a Segment>>,
    needs: BTreeMap<FileId, Need<'a>>,
    inventory: Inventory,
}

impl Inventory {
    pub fn take(
        catalog: &Catalog,
        tables: &Tables,
        pool: &Pool,
        present: BTreeSet<FileId>,
        set_aside: BTreeSet<FileId>,
    ) -> Self {
        let mut followed = BTreeMap::<_, Vec<_>>::new();
        for (_, stream) in catalog.streams() {
            let segments = stream.segments().map(|segment| &**segment);
            followed.entry(stream.definition.table.as_str()).or_default().extend(segments);
        }
        let mut builder =
            Builder { pool, present, followed, needs: BTreeMap::new(), inventory: Self::default() };
        let declared = tables.declared().values();
        let mut reports: BTreeMap<_, _> =
            declared.map(|table| (table.name.clone(), empty_report(table, tables, catalog))).collect();
        let (mut sql_tables, mut sql_specs) = (BTreeMap::new(), pool.is_first_live().then(BTreeMap::new));
        for (name, stored) in catalog.tables() {
            let resource = tables.owner(name, catalog).filter(|table| table.conflict(catalog).is_none());
            let slots = builder.table(name, stored, replicas(name, tables, catalog));
            if let Some(report) = reports.get_mut(name).filter(|_| resource.is_some()) {
                report.slots = slots;
            } else if stored.settings.is_some() {
                sql_tables.insert(name.clone(), TableReport { slots, ..TableReport::default() });
                if let Some(specs) = &mut sql_specs {
                    specs.extend(tables.sql_spec(stored).map(|spec| (name.clone(), spec)));
                }
            }
        }
        let page_copies =
            pool.page_copies(builder.inventory.holdings.most_copies.as_ref().map(|(most, _)| *most));
        let mut need = |file, slot, copies| {
            builder.need(Need { file, slot, copies, may_be_surplus: true, reason: Reason::Present })
        };
        for (job, ended) in catalog.ended() {
            ended
                .outcome
                .ending
                .files()
                .iter()
                .for_each(|file| need(file, pool.placement.result_slot(job), pool.least_copies()));
        }
        catalog.timeline().pages.iter().for_each(|page| need(&page.file, TIMELINE_SLOT, page_copies));
        for kept in catalog.kept() {
            builder.past(replicas(kept.name, tables, catalog), kept);
        }
        for (table, bytes) in builder.history_bytes() {
            reports
                .get_mut(table)
                .or(sql_tables.get_mut(table))
                .into_iter()
                .for_each(|report| report.history_bytes = bytes);
        }
        let mut inventory = builder.finish(catalog, set_aside);
        let holdings = &mut inventory.holdings;
        (holdings.sequence, holdings.placement) = (catalog.head().sequence, pool.placement.generation);
        (holdings.lacking, holdings.tables) = (inventory.lacking.len() as u64, reports);
        (holdings.sql_tables, holdings.sql_specs) = (Arc::new(sql_tables), sql_specs.map(Arc::new));
        holdings.sql_views = catalog.views().map(|(name, _)| name.clone()).collect();
        inventory
    }

    /// The number of tables, and of files that are here.
    pub fn items(&self) -> u32 {
        let count = self.holdings.tables.len() + self.holdings.sql_tables.len() + self.held.len();
        count.try_into().unwrap_or(u32::MAX)
    }
}

/// `None` if the table has been dropped, or its resource has been deleted.
fn replicas(name: &str, tables: &Tables, catalog: &Catalog) -> Option<usize> {
    let asked = match tables.owner(name, catalog).filter(|table| table.conflict(catalog).is_none()) {
        Some(table) => Some(table.replication_factor),
        None => catalog.table(name)?.settings.as_ref()?.replication_factor,
    };
    Some(tables.replicas(asked))
}

fn empty_report(table: &KnownTable, tables: &Tables, catalog: &Catalog) -> TableReport {
    let conflict = table.conflict(catalog).map(|failure| match tables.owner(&table.name, catalog) {
        Some(_) => failure.message,
        None => format!("SQL has made a table of this name, which stays as it is: {failure}"),
    });
    TableReport {
        revision: table.revision.clone(),
        conflict,
        is_changing: table.column_changes(catalog).is_ok_and(|changes| !changes.is_empty()),
        dropped: catalog.outcome(&table.drop_id).is_some(),
        is_key_pending: table.is_key_pending(catalog),
        key_violations: None,
        history_bytes: 0,
        slots: Vec::new(),
    }
}

impl<'a> Builder<'a> {
    fn slots_of(&self, stored: &StoredTable) -> impl Fn(&PartitionKey) -> Slot + use<> {
        let (partitioner, count) = (stored.definition.partitioner().ok(), self.pool.placement.slots.len());
        // If this version cannot divide the table, its files still need some place.
        move |key| partitioner.as_ref().map_or(Slot(0), |levels| levels.slot(key, count))
    }

    /// Without `replicas`, as after its resource was deleted, a table keeps as many copies as it was written with, and no copy counts as surplus.
    fn table(&mut self, name: &str, stored: &'a StoredTable, replicas: Option<usize>) -> Vec<SlotReport> {
        let (slot_of, mut slots) = (self.slots_of(stored), BTreeMap::new());
        let copies_of = |file: &StoredFile| replicas.unwrap_or(file.holders.len().max(1));
        let need = |file, slot| Need {
            file,
            slot,
            copies: copies_of(file),
            may_be_surplus: replicas.is_some(),
            reason: Reason::Present,
        };
        for (key, segments) in stored.partitions.iter() {
            let slot = slot_of(key);
            let empty =
                SlotReport { slot, partitions: 0, rows: 0, bytes: 0, held_partitions: 0, held_bytes: 0 };
            let (report, mut is_whole) = (slots.entry(slot).or_insert(empty), true);
            for segment in segments {
                let copies = copies_of(&segment.file);
                let most = &mut self.inventory.holdings.most_copies;
                if most.as_ref().is_none_or(|(most, _)| copies > *most) {
                    *most = Some((copies, name.into()));
                }
                self.need(need(&segment.file, slot));
                let is_held = self.present.contains(&segment.file.id);
                is_whole &= is_held;
                report.rows += segment.live_rows();
                report.bytes += segment.file.bytes;
                report.held_bytes += if is_held { segment.file.bytes } else { 0 };
            }
            report.partitions += 1;
            report.held_partitions += u64::from(is_whole);
        }
        for Segment { file, partition, .. } in self.followed.remove(name).unwrap_or_default() {
            self.need(need(file, slot_of(partition)));
        }
        slots.into_values().collect()
    }

    /// History does not keep a pool from shrinking, so it has no more copies than there are workers to stay.
    fn past(&mut self, replicas: Option<usize>, Kept { name, table, segments }: Kept<'a>) {
        let (slot_of, most) = (self.slots_of(table), self.pool.staying().count());
        for (Segment { file, partition, .. }, until) in segments {
            let reason = until.map_or(Reason::Snapshot, |until| Reason::History { until, table: name });
            let copies = replicas.unwrap_or(file.holders.len()).min(most).max(1);
            self.need(Need { file, slot: slot_of(partition), copies, may_be_surplus: true, reason });
        }
    }

    fn need(&mut self, more: Need<'a>) {
        let known = self.needs.entry(more.file.id).or_insert(Need { ..more });
        (known.copies, known.reason) = (known.copies.max(more.copies), known.reason.max(more.reason));
        known.may_be_surplus &= more.may_be_surplus;
    }

    fn history_bytes(&self) -> BTreeMap<&'a str, u64> {
        let mut bytes = BTreeMap::new();
        for need in self.needs.values() {
            if let Reason::History { table, .. } = need.reason {
                *bytes.entry(table).or_default() += need.file.bytes;
            }
        }
        bytes
    }

    fn place(&mut self, Need { file, slot, copies, may_be_surplus, reason }: &Need<'_>) {
        let (inventory, is_held) = (&mut self.inventory, self.present.contains(&file.id));
        let bytes = inventory.holdings.slot_bytes.entry(*slot).or_default();
        bytes.iter_mut().take(*copies).for_each(|bytes| *bytes += file.bytes);
        match (is_held, self.pool.holders(*slot, *copies).any(|holder| holder.is_local())) {
            (false, true) => inventory.lacking.push(StoredFile::clone(file)),
            // This worker was given up but is running, so its slots are about to come back to it.
            (true, false) if self.pool.duty == Duty::Lost => {}
            (true, false) if *may_be_surplus || self.pool.is_leaving() => {
                inventory.surplus.push(PlacedFile {
                    file: StoredFile::clone(file),
                    slot: *slot,
                    copies: *copies,
                });
            }
            _ => {}
        }
        inventory.held.extend(is_held.then(|| StoredFile::clone(file)));
        for size in [Some(&mut inventory.holdings.history), is_held.then_some(&mut inventory.held_history)]
            .into_iter()
            .flatten()
        {
            match reason {
                Reason::History { .. } => size.unnamed_bytes += file.bytes,
                Reason::Snapshot => size.named_bytes += file.bytes,
                Reason::Present => {}
            }
        }
        if let (Reason::History { until, table }, true) = (*reason, is_held) {
            inventory.history.push(HistoryFile { table: table.into(), until, bytes: file.bytes });
        }
    }

    fn finish(mut self, catalog: &Catalog, set_aside: BTreeSet<FileId>) -> Inventory {
        let needs = std::mem::take(&mut self.needs);
        needs.values().for_each(|need| self.place(need));
        let retired: BTreeMap<_, _> = catalog.retired().collect();
        for &file in self.present.union(&set_aside).filter(|file| !needs.contains_key(file)) {
            match retired.get(&file).copied().unwrap_or(file.base + 1) {
                freed_at if freed_at <= catalog.horizon() => self.inventory.unused.push(file),
                freed_at => _ = self.inventory.awaited_horizons.insert(freed_at),
            }
        }
        // A purge erases the old records once the horizon has passed it.
        let erasure = catalog.erasure();
        self.inventory.awaited_horizons.extend((erasure.done < erasure.asked).then_some(erasure.asked));
        self.inventory
    }
}
