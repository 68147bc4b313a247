//! The windows and groups that one batch computes again.
//!
//! A scope may cover more than has changed, since the batch deletes old output and writes new output by the same scope.
//! It covers more to stay small, because it becomes a condition in the query.

use std::collections::HashSet;
use std::ops::Range;

use arrow::array::ArrayRef;
use datafusion::common::ScalarValue;
use dorsal_error::Result;
use dorsal_sql::Region;

const MOST_REGIONS: usize = 32;
/// A region with more values than this in a group column covers all groups.
const MOST_VALUES: usize = 1000;

#[derive(Clone, Default)]
pub(super) struct Scope(pub Vec<Region>);

impl Scope {
    pub fn of_windows(starts: Range<i64>) -> Self {
        Self(vec![Region::whole(starts)])
    }

    /// Regions should come in order of time, since only neighbours are joined.
    pub fn add(&mut self, region: Region) {
        match self.0.last_mut() {
            _ if region.starts.is_empty() => {}
            Some(last) if last.groups == region.groups && region.starts.start <= last.starts.end => {
                absorb(last, region)
            }
            _ => self.0.push(region),
        }
        if self.0.len() > MOST_REGIONS {
            let waste = |&at: &usize| {
                joined_size(&self.0[at], &self.0[at + 1]) - size(&self.0[at]) - size(&self.0[at + 1])
            };
            let cheapest = (0..self.0.len() - 1).min_by_key(waste).expect("there are several regions");
            let next = self.0.remove(cheapest + 1);
            absorb(&mut self.0[cheapest], next);
        }
    }

    /// `groups` has the values of the group columns, and `row` is an index in those.
    pub fn contains(&self, window: i64, groups: &[ArrayRef], row: usize) -> Result<bool> {
        for region in self.0.iter().filter(|region| region.starts.contains(&window)) {
            let mut is_within = true;
            for (values, column) in region.groups.iter().flatten().zip(groups) {
                is_within &= values.contains(&ScalarValue::try_from_array(column, row)?);
            }
            if is_within {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The groups of some rows.
pub(super) fn groups_of(
    columns: &[ArrayRef],
    rows: Range<usize>,
) -> Result<Option<Vec<HashSet<ScalarValue>>>> {
    let values = |column| rows.clone().map(|row| ScalarValue::try_from_array(column, row)).collect();
    let groups: Vec<_> = columns.iter().map(|column: &ArrayRef| values(column)).collect::<Result<_, _>>()?;
    Ok(Some(groups).filter(|groups| is_few(groups)))
}

fn is_few(groups: &[HashSet<ScalarValue>]) -> bool {
    !groups.is_empty() && groups.iter().all(|values| values.len() <= MOST_VALUES)
}

fn hull(a: &Region, b: &Region) -> Range<i64> {
    a.starts.start.min(b.starts.start)..a.starts.end.max(b.starts.end)
}

fn absorb(region: &mut Region, other: Region) {
    region.starts = hull(region, &other);
    let joined = region.groups.take().zip(other.groups).map(|(mut own, more)| {
        own.iter_mut().zip(more).for_each(|(own, more)| own.extend(more));
        own
    });
    region.groups = joined.filter(|groups| is_few(groups));
}

/// About how many groups the region has. All groups count as many more than can be listed.
fn width(region: &Region) -> i128 {
    let listed = region.groups.iter().flatten().map(HashSet::len).max();
    listed.unwrap_or(MOST_VALUES * 100) as i128
}

fn size(region: &Region) -> i128 {
    i128::from(region.starts.end.abs_diff(region.starts.start)) * width(region)
}

fn joined_size(a: &Region, b: &Region) -> i128 {
    let (starts, groups) = (hull(a, b), if a.groups == b.groups { width(a) } else { width(a) + width(b) });
    i128::from(starts.end.abs_diff(starts.start)) * groups
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;

    use super::*;

    #[test]
    fn one_late_device_does_not_widen_the_others() {
        let devices: [ArrayRef; 1] = [Arc::new(Int64Array::from_iter_values(0..5000))];
        let mut scope = Scope::default();
        for start in (0..3000).step_by(3) {
            scope.add(Region { starts: start..start + 1, groups: groups_of(&devices, 7..8).unwrap() });
        }
        scope.add(Region { starts: 3000..3001, groups: groups_of(&devices, 0..5000).unwrap() });
        let has = |window, device| scope.contains(window, &devices, device).unwrap();
        assert!(
            scope.0.len() <= MOST_REGIONS
                && (0..3000).step_by(3).all(|window| has(window, 7) && !has(window, 8))
        );
        assert!(has(3000, 8));
    }
}
