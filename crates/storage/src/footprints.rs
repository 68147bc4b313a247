//! Which tables the committed scripts read and wrote, and whether one more script can be ordered among them.
//!
//! A script whose reads are still current runs, in effect, at its commit. One that has been *overtaken*, because
//! another job has changed what it read, must count as running before that job. That is impossible only if the
//! dependencies lead back to it: some script that comes after it has read, without its writes, a table that it writes.
//!
//! Dependencies are followed by table, and their order in time is ignored. So a cycle may be found where there is none,
//! but none is missed. A write that reads nothing needs no footprint.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Beyond this many spans, the oldest two count as one.
const MOST_SPANS: usize = 256;

pub type TableNames = BTreeSet<String>;

/// What a commit's script read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reads {
    pub tables: TableNames,
    /// If the script was overtaken, the sequence number of its snapshot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overtaken_since: Option<u64>,
}

/// How a script that is about to commit depends on the commits since its snapshot.
#[derive(Debug, Default)]
pub struct Dependencies {
    /// The sequence number of the oldest snapshot whose reads have changed.
    pub since: u64,
    pub reads: TableNames,
    pub writes: TableNames,
    /// The tables in which what it read has changed.
    pub changed: TableNames,
    /// The tables in which only the rows that a `DELETE` or `UPDATE` chooses from have changed. Such a statement applies
    /// to the rows of its snapshot, so a plain write does not overtake it, but another script does.
    pub changed_targets: TableNames,
    /// The tables in which it has met a newer row of one of its keys, and so comes after that row's writer.
    pub contested: TableNames,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SerialOrder {
    AtCommit,
    AtSnapshot,
    Cycle,
}

/// All committed scripts that read and wrote the same tables.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Footprint {
    reads: TableNames,
    writes: TableNames,
    /// The sequence number of the last one's record.
    last: u64,
    /// From the snapshot to the record of each one that was overtaken, oldest first.
    overtaken: Vec<(u64, u64)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Footprints(Arc<Vec<Arc<Footprint>>>);

fn meet(a: &TableNames, b: &TableNames) -> bool {
    !a.is_disjoint(b)
}

impl Footprints {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn add(&mut self, reads: &Reads, writes: TableNames, sequence: u64, horizon: u64) {
        let all = Arc::make_mut(&mut self.0);
        let at = all.iter().position(|known| known.reads == reads.tables && known.writes == writes);
        let at = at.unwrap_or_else(|| {
            all.push(Arc::new(Footprint {
                reads: reads.tables.clone(),
                writes,
                last: 0,
                overtaken: Vec::new(),
            }));
            all.len() - 1
        });
        let Footprint { last, overtaken, .. } = Arc::make_mut(&mut all[at]);
        *last = sequence;
        overtaken.retain(|&(_, end)| end > horizon);
        overtaken.extend(reads.overtaken_since.map(|since| (since, sequence)));
        if overtaken.len() > MOST_SPANS {
            let (start, _) = overtaken.remove(0);
            overtaken[0].0 = overtaken[0].0.min(start);
        }
    }

    pub(crate) fn forget(&mut self, dropped_table: &str) {
        Arc::make_mut(&mut self.0).retain(|known| known.writes.iter().any(|table| table != dropped_table));
    }

    pub fn order_of(&self, script: &Dependencies) -> SerialOrder {
        let rivals = self
            .0
            .iter()
            .filter(|other| other.last > script.since && meet(&other.writes, &script.changed_targets));
        let mut behind = script.changed.clone();
        behind.extend(rivals.flat_map(|rival| &rival.writes).cloned());
        if behind.is_empty() {
            return SerialOrder::AtCommit;
        }
        let mut missed = behind.clone();
        let later = self.followers(&mut behind, |other| other.last > script.since);
        missed.extend(later.iter().flat_map(|other| &other.reads).cloned());
        let leads_back = |other: &&Footprint| {
            meet(&other.reads, &script.writes)
                || (meet(&other.writes, &missed) && self.precedes_reads(other, script))
        };
        match meet(&behind, &script.contested) || later.iter().any(leads_back) {
            true => SerialOrder::Cycle,
            false => SerialOrder::AtSnapshot,
        }
    }

    /// Whether `other` was running at the script's snapshot, and counts as running before a write that the script saw.
    fn precedes_reads(&self, other: &Footprint, script: &Dependencies) -> bool {
        let spans =
            other.overtaken.iter().filter(|&&(start, end)| start < script.since && script.since < end);
        spans.map(|&(start, _)| start).min().is_some_and(|start| {
            let mut behind = other.reads.clone();
            self.followers(&mut behind, |third| third.last > start && third != other);
            meet(&behind, &script.reads)
        })
    }

    /// The scripts that may come after a write to one of `tables`. It adds the tables that they touch.
    fn followers(
        &self,
        tables: &mut TableNames,
        is_candidate: impl Fn(&Footprint) -> bool,
    ) -> Vec<&Footprint> {
        let mut left: Vec<_> = self.0.iter().map(Arc::as_ref).filter(|other| is_candidate(other)).collect();
        let mut found = Vec::new();
        while let Some(at) =
            left.iter().position(|other| meet(&other.reads, tables) || meet(&other.writes, tables))
        {
            let next = left.swap_remove(at);
            tables.extend(next.reads.union(&next.writes).cloned());
            found.push(next);
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::SerialOrder::{AtCommit, AtSnapshot, Cycle};
    use super::*;

    /// Each letter is a table.
    fn names(letters: &str) -> TableNames {
        letters.chars().map(String::from).collect()
    }

    /// Scripts by their reads, their writes and their snapshot if they were overtaken. They all commit in record 20.
    fn committed(scripts: &[(&str, &str, Option<u64>)]) -> Footprints {
        let mut all = Footprints::default();
        for &(reads, writes, overtaken_since) in scripts {
            all.add(&Reads { tables: names(reads), overtaken_since }, names(writes), 20, 0);
        }
        all
    }

    fn script(reads: &str, changed: &str, writes: &str) -> Dependencies {
        let (reads, changed, writes) = (names(reads), names(changed), names(writes));
        Dependencies { since: 10, reads, changed, writes, ..Dependencies::default() }
    }

    #[test]
    fn only_a_way_back_is_a_cycle() {
        for (others, own, order) in [
            (&[("a", "a", None)][..], script("a", "", "a"), AtCommit),
            (&[("a", "a", None)], script("a", "a", "a"), Cycle),
            (&[("a", "a", None)], Dependencies { since: 20, ..script("a", "a", "a") }, AtSnapshot),
            (&[("b", "a", None)], script("a", "a", "b"), Cycle),
            (&[("c", "a", None), ("b", "c", None)], script("a", "a", "b"), Cycle),
            (&[], script("a", "a", "b"), AtSnapshot),
            (&[("b", "c", None), ("a", "b", Some(5))], script("x", "x", "b"), AtSnapshot),
            (&[("a", "b", Some(5))], script("a", "a", "b"), AtSnapshot),
            (&[], Dependencies { contested: names("a"), ..script("a", "a", "a") }, Cycle),
        ] {
            assert_eq!(committed(others).order_of(&own), order, "{others:?} {own:?}");
        }
    }

    #[test]
    fn a_script_may_not_see_a_write_without_an_overtaken_script_that_came_before_it() {
        let others = committed(&[("a", "b", Some(5))]);
        assert_eq!(others.order_of(&script("ab", "b", "c")), Cycle);
        assert_eq!(others.order_of(&script("b", "b", "c")), AtSnapshot);
    }

    #[test]
    fn a_correction_is_overtaken_only_by_another_script() {
        let correction = Dependencies { changed_targets: names("a"), ..script("a", "", "a") };
        assert_eq!(committed(&[("a", "b", None)]).order_of(&correction), AtCommit);
        assert_eq!(committed(&[("a", "a", None)]).order_of(&correction), Cycle);
    }
}
