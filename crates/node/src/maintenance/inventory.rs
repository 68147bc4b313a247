//! Compares the files on a volume with those that the log and the placement say it should hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dorsal_cluster::{PlacedFile, Pool};
use dorsal_model::{Duty, Holdings, Slot, SlotReport, TableReport};
use dorsal_storage::{Catalog, FileId, Segment, StoredFile, StoredTable};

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
}

struct Builder<'a> {
    pool: &'a Pool,
    /// The files that are here, and that nothing has named so far.
    present: BTreeSet<FileId>,
    set_aside: BTreeSet<FileId>,
    /// The segments that streams still need, by table. One that is found in its table is removed from here.
    followed: BTreeMap<&'a str, BTreeMap<FileId, &'a Segment>>,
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
        let mut followed = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (_, stream) in catalog.streams() {
            let segments = stream.segments().map(|segment| (segment.file.id, &**segment));
            followed.entry(stream.definition.table.as_str()).or_default().extend(segments);
        }
        let mut builder = Builder { pool, present, set_aside, followed, inventory: Self::default() };
        let declared = tables.declared().values();
        let mut reports: BTreeMap<_, _> =
            declared.map(|table| (table.name.clone(), empty_report(table, tables, catalog))).collect();
        let (mut sql_tables, mut sql_specs) = (BTreeMap::new(), pool.is_first_live().then(BTreeMap::new));
        for (name, stored) in catalog.tables() {
            let resource = tables.owner(name, catalog).filter(|table| table.conflict(catalog).is_none());
            let asked = match resource {
                Some(table) => Some(Some(table.replication_factor)),
                None => stored.settings.as_ref().map(|settings| settings.replication_factor),
            };
            let slots = builder.table(name, stored, asked.map(|asked| tables.replicas(asked)));
            if let Some(report) = reports.get_mut(name).filter(|_| resource.is_some()) {
                report.slots = slots;
            } else if stored.settings.is_some() {
                sql_tables.insert(name.clone(), TableReport { slots, ..TableReport::default() });
                if let Some(specs) = &mut sql_specs {
                    specs.extend(tables.sql_spec(stored).map(|spec| (name.clone(), spec)));
                }
            }
        }
        for (job, ended) in catalog.ended() {
            for file in ended.outcome.ending.files() {
                builder.file(file, pool.placement.result_slot(job), pool.least_copies(), true);
            }
        }
        let mut inventory = builder.unnamed(catalog);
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
        slots: Vec::new(),
    }
}

impl Builder<'_> {
    /// Without `replicas`, as after its resource was deleted, a table keeps as many copies as it was written with, and no copy counts as surplus.
    fn table(&mut self, name: &str, stored: &StoredTable, replicas: Option<usize>) -> Vec<SlotReport> {
        let partitioner = stored.definition.partitioner().ok();
        let slot_count = self.pool.placement.slots.len();
        // If this version cannot divide the table, its files still need some place.
        let slot_of = |key| partitioner.as_ref().map_or(Slot(0), |levels| levels.slot(key, slot_count));
        let copies_of = |file: &StoredFile| replicas.unwrap_or(file.holders.len().max(1));
        let (mut slots, mut followed) = (BTreeMap::new(), self.followed.remove(name).unwrap_or_default());
        for (key, segments) in stored.partitions.iter() {
            let slot = slot_of(key);
            let empty =
                SlotReport { slot, partitions: 0, rows: 0, bytes: 0, held_partitions: 0, held_bytes: 0 };
            let (report, mut is_whole) = (slots.entry(slot).or_insert(empty), true);
            for segment in segments {
                followed.remove(&segment.file.id);
                let copies = copies_of(&segment.file);
                let most = &mut self.inventory.holdings.most_copies;
                if most.as_ref().is_none_or(|(most, _)| copies > *most) {
                    *most = Some((copies, name.into()));
                }
                let is_held = self.file(&segment.file, slot, copies, replicas.is_some());
                is_whole &= is_held;
                report.rows += segment.live_rows();
                report.bytes += segment.file.bytes;
                report.held_bytes += if is_held { segment.file.bytes } else { 0 };
            }
            report.partitions += 1;
            report.held_partitions += u64::from(is_whole);
        }
        for Segment { file, partition, .. } in followed.into_values() {
            self.file(file, slot_of(partition), copies_of(file), replicas.is_some());
        }
        slots.into_values().collect()
    }

    /// Notes one file, and says whether it is here.
    fn file(&mut self, file: &StoredFile, slot: Slot, copies: usize, may_be_surplus: bool) -> bool {
        let bytes = self.inventory.holdings.slot_bytes.entry(slot).or_default();
        bytes.iter_mut().take(copies).for_each(|bytes| *bytes += file.bytes);
        self.set_aside.remove(&file.id);
        let is_held = self.present.remove(&file.id);
        match (is_held, self.pool.holders(slot, copies).any(|holder| holder.is_local())) {
            (false, true) => self.inventory.lacking.push(file.clone()),
            // This worker was given up but is running, so its slots are about to come back to it.
            (true, false) if self.pool.duty == Duty::Lost => {}
            (true, false) if may_be_surplus || self.pool.is_leaving() => {
                self.inventory.surplus.push(PlacedFile { file: file.clone(), slot, copies });
            }
            _ => {}
        }
        self.inventory.held.extend(is_held.then(|| file.clone()));
        is_held
    }

    fn unnamed(mut self, catalog: &Catalog) -> Inventory {
        let retired: BTreeMap<_, _> = catalog.retired().collect();
        for &file in self.present.union(&self.set_aside) {
            match retired.get(&file).copied().unwrap_or(file.base + 1) {
                freed_at if freed_at <= catalog.horizon() => self.inventory.unused.push(file),
                freed_at => _ = self.inventory.awaited_horizons.insert(freed_at),
            }
        }
        self.inventory
    }
}
