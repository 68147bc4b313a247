//! All that one name has stood for, as far back as its history goes.

use std::collections::BTreeMap;

use dorsal_model::{HistoryLength, Moment};
use rpds::VectorSync;
use serde::{Deserialize, Serialize};

use super::era::Era;
use crate::catalog::StoredTable;
use crate::{FileId, Point, TableChange};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TableHistory<Table = StoredTable> {
    /// The earliest state that can be read. From there on, a time outside every era had no such table.
    pub floor: Point,
    /// The oldest comes first.
    closed: VectorSync<ClosedEra<Table>>,
    /// Present if the table exists.
    open: Option<Era>,
    /// No copy that was made from this record on has a row that the table has lost. `None` until the next purge.
    pub clean_since: Option<u64>,
    /// The table's earlier names, each with the record that renamed it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub former_names: BTreeMap<String, Point>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ClosedEra<Table> {
    era: Era,
    end: Point,
    /// The table just before `end`.
    table: Table,
}

/// One era, open or closed.
#[derive(Clone, Copy)]
pub(super) struct EraView<'a> {
    pub era: &'a Era,
    pub end: Option<Point>,
    /// The table at the end, or now.
    pub table: &'a StoredTable,
}

impl<Table> TableHistory<Table> {
    pub fn map<Other>(&self, mut change: impl FnMut(&Table) -> Other) -> TableHistory<Other> {
        let closed = self.closed.iter().map(|closed| ClosedEra {
            era: closed.era.clone(),
            end: closed.end,
            table: change(&closed.table),
        });
        TableHistory {
            floor: self.floor,
            closed: closed.collect(),
            open: self.open.clone(),
            clean_since: self.clean_since,
            former_names: self.former_names.clone(),
        }
    }
}

impl TableHistory {
    pub fn new(floor: Point, exists: bool) -> Self {
        let open = exists.then(|| Era::new(floor));
        Self {
            floor,
            closed: VectorSync::default(),
            open,
            clean_since: Some(0),
            former_names: BTreeMap::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_none() && self.closed.is_empty()
    }

    /// A dropped table is kept for as long as it asked for.
    pub fn length(&self, present: Option<&StoredTable>) -> HistoryLength {
        present
            .or(self.closed.last().map(|last| &last.table))
            .map_or(HistoryLength::NONE, |table| table.history)
    }

    pub fn eras<'a>(&'a self, present: Option<&'a StoredTable>) -> impl Iterator<Item = EraView<'a>> {
        let closed =
            self.closed.iter().map(|ClosedEra { era, end, table }| EraView { era, end: Some(*end), table });
        closed.chain(self.open.as_ref().zip(present).map(|(era, table)| EraView { era, end: None, table }))
    }

    pub fn era_at<'a>(&'a self, present: Option<&'a StoredTable>, moment: &Moment) -> Option<EraView<'a>> {
        self.eras(present)
            .find(|view| !view.era.start.is_after(moment) && view.end.is_none_or(|end| end.is_after(moment)))
    }

    pub fn era_mut(&mut self, start: u64) -> Option<&mut Era> {
        match self.closed.iter().position(|closed| closed.era.start.sequence == start) {
            Some(at) => self.closed.get_mut(at).map(|closed| &mut closed.era),
            None => self.open.as_mut().filter(|open| open.start.sequence == start),
        }
    }

    /// Notes one commit, which has turned `before` into `after`.
    pub fn follow(
        &mut self,
        [before, after]: [Option<&StoredTable>; 2],
        change: Option<&TableChange>,
        at: Point,
    ) {
        let same_shape = before.zip(after).filter(|(before, after)| before.shape == after.shape);
        if before.is_some()
            && (same_shape.is_none() || change.is_some_and(|change| change.removed_rows.is_some()))
        {
            self.clean_since = None;
        }
        if let (Some((before, after)), Some(open)) = (same_shape, &mut self.open)
            && (before.has_row_ids, &before.definition, &before.key) == (true, &after.definition, &after.key)
            && change.is_none_or(|change| open.note(before, change, at))
        {
            return;
        }
        // No state can be read from an era that ends in the record in which it began.
        if let Some((era, table)) = self.open.take().filter(|era| era.start != at).zip(before) {
            self.closed.push_back_mut(ClosedEra { era, end: at, table: table.clone() });
        }
        self.open = after.map(|_| Era::new(at));
    }

    /// Drops what only the states before `until` need. Returns the files that it releases.
    pub fn forget(&mut self, until: Point) -> Vec<FileId> {
        self.floor = self.floor.max(until);
        let (mut freed, mut kept) = (Vec::new(), VectorSync::default());
        for mut closed in self.closed.iter().cloned() {
            freed.extend(closed.era.forget(until));
            match closed.end <= until {
                true => freed.extend(closed.table.segments().map(|segment| segment.file.id)),
                false => kept.push_back_mut(closed),
            }
        }
        self.closed = kept;
        freed.extend(self.open.iter_mut().flat_map(|open| open.forget(until)));
        freed
    }
}
