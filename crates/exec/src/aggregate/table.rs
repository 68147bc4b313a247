//! A hash table of groups, with each call's state in every group.

use arrow::array::ArrayRef;
use datafusion::error::Result;
use datafusion::logical_expr::EmitTo;
use dorsal_vector::{Chunk, Index, Vector};

use super::call::Call;
use super::grouping::Grouping;
use crate::formula::Formulas;
use crate::functions::Tally;
use crate::groups::Groups;
use crate::pace;

pub(super) struct Table<'a> {
    calls: &'a [Call],
    grouping: Grouping,
    tallies: Vec<Tally>,
}

impl<'a> Table<'a> {
    pub fn new(keys: &Formulas, calls: &'a [Call]) -> Result<Self> {
        let tallies = calls.iter().map(|call| call.function.start()).collect::<Result<_>>()?;
        Ok(Self { calls, grouping: Grouping::new(keys)?, tallies })
    }

    pub fn groups(&self) -> usize {
        self.grouping.total
    }

    pub fn bytes(&self) -> usize {
        self.grouping.bytes() + self.tallies.iter().map(|tally| tally.size()).sum::<usize>()
    }

    pub fn add_rows(&mut self, chunk: &Chunk, keys: Vec<Vector>) -> Result<()> {
        let groups = self.grouping.assign(keys, chunk.rows)?;
        self.calls
            .iter()
            .zip(&mut self.tallies)
            .try_for_each(|(call, tally)| add(call, tally, chunk, &groups))
    }

    /// Adds a chunk with the columns that [`Self::into_states`] gives.
    pub fn add_states(&mut self, chunk: &Chunk, key_count: usize) -> Result<()> {
        let groups = self.grouping.assign(chunk.columns[..key_count].to_vec(), chunk.rows)?;
        let mut columns = chunk.columns[key_count..].iter().map(Vector::flat);
        for (call, tally) in self.calls.iter().zip(&mut self.tallies) {
            let states = columns.by_ref().take(call.function.state_fields()?.len());
            tally.merge_batch(&states.collect::<Result<Vec<_>, _>>()?, groups.by_row(), groups.total)?;
            pace::pause()?;
        }
        Ok(())
    }

    /// The keys, followed by each call's state columns.
    pub fn into_states(self) -> Result<Chunk> {
        self.into_chunk(|mut tally| tally.state(EmitTo::All))
    }

    /// The keys, followed by each call's value.
    pub fn into_values(self) -> Result<Chunk> {
        self.into_chunk(|mut tally| Ok(vec![tally.evaluate(EmitTo::All)?]))
    }

    fn into_chunk(self, columns_of: fn(Tally) -> Result<Vec<ArrayRef>>) -> Result<Chunk> {
        let rows = self.groups();
        if rows == 0 {
            return Ok(Chunk { columns: Vec::new(), rows });
        }
        let mut columns = self.grouping.into_keys()?;
        for tally in self.tallies {
            pace::pause()?;
            columns.extend(columns_of(tally)?);
        }
        Ok(Chunk { columns: columns.into_iter().map(Vector::from).collect(), rows })
    }
}

/// What [`Table::into_states`] would give if each row were a group of its own.
pub(crate) fn states_by_row(calls: &[Call], chunk: &Chunk, mut columns: Vec<Vector>) -> Result<Chunk> {
    let groups = Groups::new(Index::Flat, (0..chunk.rows).collect(), chunk.rows);
    for call in calls {
        let mut tally = call.function.start()?;
        add(call, &mut tally, chunk, &groups)?;
        columns.extend(tally.state(EmitTo::All)?.into_iter().map(Vector::from));
    }
    Ok(Chunk { columns, rows: chunk.rows })
}

fn add(call: &Call, tally: &mut Tally, chunk: &Chunk, groups: &Groups) -> Result<()> {
    let (arguments, counted) = call.inputs.evaluate(chunk)?;
    call.function.update(tally, &arguments, groups, counted)?;
    pace::pause()
}
