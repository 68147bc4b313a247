//! Tracks which of a fragment's columns determine the partition that a row came from.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::logical_expr::{Cast, Expr};

use dorsal_exec::Term;

use crate::TableView;

/// A partitioning level that all of a fragment's scans share, or one of the keys that its exchanges are hashed by.
#[derive(Clone)]
pub(super) struct Key {
    /// The level's position in each scan's table.
    pub levels: Vec<usize>,
    /// If two rows are equal in any of these columns, their partitions agree at this level.
    pub columns: BTreeSet<usize>,
}

impl Key {
    pub fn of(view: &TableView) -> Vec<Self> {
        let partitioner = view.layout.partitioner();
        let levels = partitioner.columns().enumerate().filter(|&(level, _)| partitioner.is_stable(level));
        let key = |(level, column)| {
            let columns = view.columns.iter().position(|&read| read == column).into_iter().collect();
            Self { levels: vec![level], columns }
        };
        levels.map(key).collect()
    }

    pub fn hashed(term: &Term) -> Self {
        Self { levels: Vec::new(), columns: term.as_column().into_iter().collect() }
    }

    /// Remaps the key's columns. `sources[i]` is the old column that new column `i` copies.
    pub fn moved(&self, sources: &[Option<usize>]) -> Self {
        let is_copy = |&at: &usize| sources[at].is_some_and(|source| self.columns.contains(&source));
        Self { levels: self.levels.clone(), columns: (0..sources.len()).filter(is_copy).collect() }
    }
}

/// The keys that two fragments share. For two keys that partition alike, `link` returns the combined key's columns, or
/// `None` if the keys are unrelated. Two fragments that read exchanges must be hashed by corresponding keys.
pub(super) fn common(
    [(left, left_scans), (right, right_scans)]: [(&[Key], &[Arc<TableView>]); 2],
    link: impl Fn(&Key, &Key) -> Option<BTreeSet<usize>>,
) -> Vec<Key> {
    if left_scans.is_empty() {
        let both = |(a, b)| Key { levels: Vec::new(), columns: link(a, b).unwrap_or_default() };
        return left.iter().zip(right).map(both).collect();
    }
    let [left_rules, right_rules] = [left_scans, right_scans].map(|scans| scans[0].layout.partitioner());
    let alike = itertools::iproduct!(left, right)
        .filter(|(a, b)| left_rules.divides_like(a.levels[0], right_rules, b.levels[0]));
    alike
        .filter_map(|(a, b)| Some(Key { levels: [&a.levels[..], &b.levels].concat(), columns: link(a, b)? }))
        .collect()
}

/// The position of the column that `expr` reads, if `expr` is that column or an integer cast of it. Integers of every
/// width are partitioned alike.
pub(super) fn column(expr: &Expr, input: &DFSchema) -> Option<usize> {
    match expr {
        Expr::Column(column) => input.maybe_index_of_column(column),
        Expr::Alias(alias) => column(&alias.expr, input),
        Expr::Cast(Cast { expr, field }) if field.data_type().is_signed_integer() => {
            column(expr, input).filter(|&at| input.field(at).data_type().is_signed_integer())
        }
        _ => None,
    }
}
