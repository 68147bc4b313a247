//! Finds the nearest row in time among right rows of an `ASOF JOIN` that are held in memory.

use arrow::array::UInt32Array;
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use dorsal_vector::{Chunk, Joint, Vector, ordinals};

use super::keys::KeyIndex;
use super::search::count_up_to;
use crate::operator::Needed;
use crate::window::starts;
use crate::{AsOf, pace};

/// The right rows, sorted by key and then by time in the join's direction.
pub(super) struct SortedRight {
    /// The right side's columns, followed by its keys and its time.
    rows: Chunk,
    times: ScalarBuffer<i64>,
    /// The first row of each key, followed by the total number of rows.
    bounds: Vec<u32>,
    keys: KeyIndex,
    /// For each key, how many of its rows the previous search passed. The next search starts there.
    cursors: Vec<u32>,
}

/// Maps times to integers that ascend in the join's direction.
fn ascending(times: &Vector, plan: &AsOf) -> Result<ScalarBuffer<i64>> {
    let times = ordinals(&times.flat()?).ok_or_else(|| internal_datafusion_err!("a time has no order"))?;
    Ok(if plan.forward { times.iter().map(|time| !time).collect() } else { times })
}

impl SortedRight {
    /// `rows` are sorted, not empty, and have no NULL key or time.
    pub fn new(mut rows: Chunk, plan: &AsOf) -> Result<Self> {
        let width = rows.columns.len() - plan.on.len() - 1;
        for column in rows.columns[..width].iter_mut().filter(|column| !column.is_constant()) {
            pace::pause()?;
            *column = column.flat()?.into();
        }
        let (times, keys) = rows.columns[width..].split_last().expect("there is a time");
        let mut bounds: Vec<_> = starts(keys, rows.rows)?.set_indices_u32().collect();
        let (count, firsts) = (bounds.len(), UInt32Array::from(bounds.clone()));
        let keys = keys.iter().map(|key| key.take(&firsts)).collect::<Result<Vec<_>, _>>()?;
        bounds.push(rows.rows as u32);
        let (times, keys) = (ascending(times, plan)?, KeyIndex::new(&keys, count, false)?);
        Ok(Self { rows, times, bounds, keys, cursors: vec![0; count] })
    }

    /// Each key's last row, which is the only one that a later left row can match.
    pub fn last_rows(&self) -> Result<Chunk> {
        Ok(self.rows.take(&UInt32Array::from_iter_values(self.bounds[1..].iter().map(|end| end - 1)))?)
    }

    /// Returns the columns of the matching right row for each left row. `keys` are the left rows' keys and time.
    pub fn matches(&mut self, mut keys: Vec<Vector>, plan: &AsOf, needed: &Needed) -> Result<Vec<Vector>> {
        let (width, time) = (self.rows.columns.len() - keys.len(), keys.pop().expect("there is a time"));
        let keys = Joint::of(&keys, time.rows())?;
        let numbers = self.keys.find(&keys.values, keys.combinations)?;
        let groups = numbers.into_iter().map(|number| self.keys.rows_of(number).first().copied());
        let (groups, times) = (keys.index.spread(groups.collect()), ascending(&time, plan)?);
        // For each left row, the index of the matching right row plus one, or zero if nothing matches.
        let found = groups.into_iter().zip(&times).map(|(group, &time)| {
            let Some(group) = group.map(|group| group as usize) else { return 0 };
            let (first, cursor) = (self.bounds[group], &mut self.cursors[group]);
            let candidates = &self.times[first as usize..self.bounds[group + 1] as usize];
            let Some(latest) = time.checked_sub(plan.strict.into()) else { return 0 };
            *cursor = count_up_to(candidates, latest, *cursor as usize) as u32;
            if *cursor == 0 { 0 } else { first + *cursor }
        });
        let found: Vec<_> = found.collect();
        let mut matched = BooleanBuffer::collect_bool(found.len(), |row| found[row] > 0);
        time.validity().inspect(|valid| matched &= valid);
        let nulls = Some(NullBuffer::new(matched)).filter(|nulls| nulls.null_count() > 0);
        let rows = UInt32Array::new(found.into_iter().map(|row| row.saturating_sub(1)).collect(), nulls);
        let columns = self.rows.columns[..width].iter().enumerate().map(|(at, column)| {
            if !needed.has(at) {
                return Ok(column.take(&rows)?);
            }
            Ok(column.take_or_null(&rows)?)
        });
        columns.collect()
    }
}
