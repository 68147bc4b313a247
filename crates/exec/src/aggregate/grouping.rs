//! Assigns a group id to each row.

use arrow::array::ArrayRef;
use datafusion::error::Result;
use datafusion::physical_plan::aggregates::group_values::GroupValues;
use dorsal_vector::{Index, Joint, Vector};

use super::dense::{DenseGroups, numbering};
use super::texts::TextGroups;
use crate::formula::Formulas;
use crate::groups::Groups;

/// The least average run length at which it pays to look up the group once per run.
const USEFUL_RUN: usize = 3;
/// A smaller chunk does not pay for setting up an array of groups.
const LEAST_DENSE_ROWS: usize = 2048;

pub(crate) struct Grouping {
    /// The keys seen so far. `None` if there is no `GROUP BY`.
    known: Option<Box<dyn GroupValues>>,
    /// Shortcuts past `known`. Each is `None` once the keys have turned out not to suit it.
    dense: Option<DenseGroups>,
    texts: Option<TextGroups>,
    pub total: usize,
}

impl Grouping {
    pub fn new(keys: &Formulas) -> Result<Self> {
        let known = (!keys.is_empty()).then(|| numbering(keys.iter().map(|key| &key.data_type)));
        let (dense, texts) = (Some(DenseGroups::default()), Some(TextGroups::default()));
        Ok(Self { known: known.transpose()?, dense, texts, total: 0 })
    }

    pub fn assign(&mut self, keys: Vec<Vector>, rows: usize) -> Result<Groups> {
        let Some(known) = &mut self.known else {
            self.total = 1;
            return Ok(Groups::one(0, rows));
        };
        let mut intern = |values: &[ArrayRef]| {
            let mut ids = Vec::new();
            known.intern(values, &mut ids).map(|()| ids)
        };
        let keys = keys.into_iter().map(|key| key.with_runs_of(USEFUL_RUN)).collect::<Result<Vec<_>, _>>()?;
        let mut found = None;
        if let Some(dense) =
            self.dense.as_mut().filter(|_| rows >= LEAST_DENSE_ROWS && !Joint::is_short(&keys, rows))
        {
            found = dense.assign(&keys, &mut intern)?;
            self.dense.take_if(|_| found.is_none());
        }
        if let (None, [key], Some(texts)) = (&found, &keys[..], &mut self.texts)
            && *key.index() == Index::Flat
            && rows >= LEAST_DENSE_ROWS
        {
            found = texts.assign(key.values(), &mut intern)?;
            self.texts.take_if(|_| found.is_none());
        }
        let (index, ids) = match found {
            Some(ids) => (Index::Flat, ids),
            None => by_combination(Joint::of(&keys, rows)?, intern)?,
        };
        self.total = known.len();
        Ok(Groups::new(index, ids, self.total))
    }

    pub fn bytes(&self) -> usize {
        self.known.as_ref().map_or(0, |known| known.size())
            + self.dense.as_ref().map_or(0, DenseGroups::bytes)
            + self.texts.as_ref().map_or(0, TextGroups::bytes)
    }

    pub fn into_keys(self) -> Result<Vec<ArrayRef>> {
        self.known.map_or(Ok(Vec::new()), |mut known| known.emit(datafusion::logical_expr::EmitTo::All))
    }
}

/// Looks up each combination of keys that some row has.
fn by_combination(
    joint: Joint,
    intern: impl FnOnce(&[ArrayRef]) -> Result<Vec<usize>>,
) -> Result<(Index, Vec<usize>)> {
    let (values, positions) = joint.used()?;
    let ids = intern(&values)?;
    let Some(positions) = positions else { return Ok((joint.index, ids)) };
    let mut all = vec![0; joint.combinations];
    positions.values().iter().zip(ids).for_each(|(&at, id)| all[at as usize] = id);
    Ok((joint.index, all))
}
