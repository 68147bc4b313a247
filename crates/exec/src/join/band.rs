//! Narrows the rows of a join's key to those within a band, so that the other pairs are never looked at.
//!
//! Each key's build rows are sorted by one of the band's terms, and a search then finds the range that a probe row can
//! match. Another term need not ascend in that order, as the ends of intervals do not when those are sorted by their
//! starts. The search then runs on its running maximum or minimum, and the join's filter drops the surplus.

use std::ops::Range;

use arrow::buffer::ScalarBuffer;
use arrow::datatypes::Fields;
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use dorsal_vector::{CHUNK_ROWS, Chunk, Vector, ordinals};
use itertools::{Itertools, izip};

use super::keys::{ABSENT, KeyIndex};
use super::search::count_up_to;
use crate::formula::Formulas;
use crate::{Band, pace};

pub(super) struct Limits {
    plan: Band,
    /// Each side's term of each inequality.
    terms: [Formulas; 2],
}

pub(super) struct Sorted {
    side: usize,
    /// The build rows that have no NULL term, by key and then by one term.
    pub rows: Vec<u32>,
    /// Where each key starts in `rows`, followed by the end of the last.
    starts: Vec<usize>,
    /// For each inequality, values for `rows` that ascend within each key.
    marks: Vec<Vec<i64>>,
    /// Whether every row in a range passes the join's filter.
    pub is_exact: bool,
}

fn values(term: &Vector) -> Result<ScalarBuffer<i64>> {
    ordinals(&term.flat()?).ok_or_else(|| internal_datafusion_err!("a band's term has no order"))
}

impl Limits {
    pub fn new(plan: &Band, fields: [&Fields; 2]) -> Result<Self> {
        let terms =
            |side: usize| Formulas::new(plan.inequalities.iter().map(|one| &one.terms[side]), fields[side]);
        Ok(Self { plan: plan.clone(), terms: [terms(0)?, terms(1)?] })
    }

    /// `None` if a term fails in some row. That row may have no partner, so only the join's filter may fail the query.
    pub fn terms(&self, side: usize, chunk: &Chunk) -> Option<Chunk> {
        self.terms[side].evaluate(chunk).ok().map(|columns| Chunk { columns, rows: chunk.rows })
    }

    pub fn sort(&self, side: usize, terms: &Chunk, keys: &KeyIndex) -> Result<Sorted> {
        let valid = terms.columns.iter().filter_map(Vector::validity).reduce(|all, one| &all & &one);
        let values: Vec<_> = terms.columns.iter().map(values).try_collect()?;
        let (order, mut rows, mut starts) =
            (&values[self.leading(side)], Vec::with_capacity(terms.rows), vec![0]);
        for number in 0..keys.count() as u32 {
            let (start, own) = (rows.len(), keys.rows_of(number).iter().copied());
            rows.extend(own.filter(|&row| valid.as_ref().is_none_or(|valid| valid.value(row as usize))));
            rows[start..].sort_by_key(|&row| order[row as usize]);
            starts.push(rows.len());
            if start / CHUNK_ROWS < rows.len() / CHUNK_ROWS {
                pace::pause()?;
            }
        }
        let mut sorted =
            Sorted { side, rows, starts, marks: Vec::new(), is_exact: self.plan.is_whole_filter };
        for (inequality, values) in self.plan.inequalities.iter().zip(values) {
            pace::pause()?;
            sorted.add_marks(&values, inequality.lesser == side);
        }
        Ok(sorted)
    }

    /// The inequality to sort by. A term that is limited from both sides gives the narrowest ranges.
    fn leading(&self, side: usize) -> usize {
        let all = &self.plan.inequalities;
        let mut shared = all
            .iter()
            .positions(|a| all.iter().any(|b| a.lesser != b.lesser && a.terms[side] == b.terms[side]));
        shared.next().unwrap_or(0)
    }

    /// For each probe row, its range of `sorted.rows`. `numbers` has each row's key.
    pub fn find(&self, sorted: &Sorted, terms: &Chunk, numbers: &[u32]) -> Result<Vec<Range<usize>>> {
        let mut ranges = numbers.iter().map(|&number| sorted.range_of(number)).collect_vec();
        for (inequality, marks, term) in izip!(&self.plan.inequalities, &sorted.marks, &terms.columns) {
            let is_upper = inequality.lesser == sorted.side;
            let (margin, mut last, mut count) = (i64::from(is_upper == inequality.strict), ABSENT, 0);
            for (range, &number, limit) in izip!(&mut ranges, numbers, &values(term)?) {
                let (all, hint) = (sorted.range_of(number), if number == last { count } else { 0 });
                let before = |most| count_up_to(&marks[all.clone()], most, hint);
                (count, last) = (limit.checked_sub(margin).map_or(0, before), number);
                match is_upper {
                    true => range.end = range.end.min(all.start + count),
                    false => range.start = range.start.max(all.start + count),
                }
            }
            term.validity().inspect(|valid| (!valid).set_indices().for_each(|row| ranges[row].end = 0));
        }
        ranges.iter_mut().for_each(|range| range.end = range.end.max(range.start));
        Ok(ranges)
    }
}

impl Sorted {
    fn range_of(&self, number: u32) -> Range<usize> {
        if number == ABSENT { 0..0 } else { self.starts[number as usize]..self.starts[number as usize + 1] }
    }

    /// For an upper limit a mark is the least value from its row on, and for a lower one the greatest so far.
    fn add_marks(&mut self, values: &[i64], is_upper: bool) {
        let mut marks = self.rows.iter().map(|&row| values[row as usize]).collect_vec();
        for (&start, &end) in self.starts.iter().tuple_windows() {
            let own = &mut marks[start..end];
            if own.is_sorted() {
                continue;
            }
            self.is_exact = false;
            match is_upper {
                true => (1..own.len()).rev().for_each(|at| own[at - 1] = own[at - 1].min(own[at])),
                false => (1..own.len()).for_each(|at| own[at] = own[at].max(own[at - 1])),
            }
        }
        self.marks.push(marks);
    }

    /// Notes the build rows that lie in any of the ranges.
    pub fn mark(&self, ranges: &[Range<usize>], matched: &mut [bool]) {
        let mut done = 0;
        for range in ranges.iter().sorted_by_key(|range| range.start) {
            let new = done.max(range.start)..done.max(range.end);
            done = new.end;
            self.rows[new].iter().for_each(|&row| matched[row as usize] = true);
        }
    }
}
