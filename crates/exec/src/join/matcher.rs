//! Matches chunks of one side of a hash join against rows of the other side that are held in memory.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Fields;
use datafusion::common::JoinType;
use datafusion::error::{DataFusionError, Result};
use dorsal_vector::{Chunk, Index, Joint, Vector};

use super::band::{Limits, Sorted};
use super::keys::KeyIndex;
use super::nulls;
use super::pairs::Pairs;
use super::totals::Totals;
use crate::chunks::{Output, concat};
use crate::filter::select;
use crate::formula::{Formula, Formulas};
use crate::functions::RangeStates;
use crate::operator::Needed;
use crate::{Join, Pipeline, Step, pace};

/// Which rows of one side the join outputs on their own, in addition to any matched pairs.
#[derive(Clone, Copy, PartialEq)]
enum Alone {
    Nothing,
    Matched,
    Unmatched,
    /// Every row, with a column that says whether it matched.
    Marked,
}

struct Side {
    fields: Fields,
    keys: Formulas,
    alone: Alone,
    /// The columns that the output or the join filter reads.
    needed: Needed,
}

pub(super) struct Matcher {
    sides: [Side; 2],
    gives_pairs: bool,
    nulls_equal: bool,
    filter: Option<Formula>,
    band: Option<Limits>,
    pub totals: Option<Arc<Totals>>,
}

/// The rows that are held in memory, with an index of their keys.
pub(super) struct BuildSide {
    pub side: usize,
    pub rows: Chunk,
    keys: KeyIndex,
    sorted: Option<Box<Sorted>>,
    /// For ranges of the sorted rows.
    states: Option<Vec<RangeStates>>,
}

/// The memory that a hash join needs to index rows of this flat size, beyond the rows themselves.
pub fn build_bytes(flat_bytes: usize, rows: usize) -> usize {
    flat_bytes + rows * KeyIndex::ROW_BYTES
}

/// The pairs that pass the join's filter.
fn passing(filter: &Formula, pairs: &Chunk) -> Result<BooleanBuffer> {
    let mut passed = BooleanBufferBuilder::new(pairs.rows);
    for piece in pairs.clone().pieces() {
        let condition = filter.evaluate(&piece?)?;
        passed.append_buffer(&condition.index().spread_bits(condition.truth()));
    }
    Ok(passed.finish())
}

impl Matcher {
    /// Also compiles the inputs, with the columns that the join needs of each.
    pub fn new(
        join: &Join,
        inputs: &[Step],
        needed: &Needed,
        compile: impl Fn(usize, Needed) -> Result<Pipeline>,
    ) -> Result<(Self, [Pipeline; 2])> {
        use Alone::{Marked, Matched, Nothing, Unmatched};
        let (gives_pairs, alone) = match join.kind {
            JoinType::Inner => (true, [Nothing, Nothing]),
            JoinType::Left => (true, [Unmatched, Nothing]),
            JoinType::Right => (true, [Nothing, Unmatched]),
            JoinType::Full => (true, [Unmatched, Unmatched]),
            JoinType::LeftSemi => (false, [Matched, Nothing]),
            JoinType::RightSemi => (false, [Nothing, Matched]),
            JoinType::LeftAnti => (false, [Unmatched, Nothing]),
            JoinType::RightAnti => (false, [Nothing, Unmatched]),
            JoinType::LeftMark => (false, [Marked, Nothing]),
            JoinType::RightMark => (false, [Nothing, Marked]),
        };
        let both: Vec<_> = inputs.iter().flat_map(|input| input.schema.fields().iter().cloned()).collect();
        let filter = join.filter.as_ref().map(|filter| Formula::condition(&filter.0, &both)).transpose()?;
        let side = |at: usize| {
            let fields = inputs[at].schema.fields().clone();
            let first = if at == 0 { 0 } else { both.len() - fields.len() };
            let own = first..first + fields.len();
            let given = match alone[at] {
                _ if gives_pairs => needed.among(own.clone()),
                Nothing => Needed::NONE,
                _ => needed.among(0..fields.len()),
            };
            let filtered = filter.iter().flat_map(|filter| filter.columns.range(own.clone()));
            let needed = given.and(filtered.map(|column| column - first));
            let keys = Formulas::new(join.on.iter().map(|pair| &pair[at]), &fields)?;
            let input = compile(at, needed.and(keys.iter().flat_map(|key| key.columns.iter().copied())))?;
            Ok::<_, DataFusionError>((Side { fields, keys, alone: alone[at], needed }, input))
        };
        let ((left, left_input), (right, right_input)) = (side(0)?, side(1)?);
        let band =
            join.band.as_ref().map(|band| Limits::new(band, [&left.fields, &right.fields])).transpose()?;
        let (sides, nulls_equal) = ([left, right], join.nulls_equal);
        let matcher = Self { sides, gives_pairs, nulls_equal, filter, band, totals: None };
        Ok((matcher, [left_input, right_input]))
    }

    pub fn has_keys(&self) -> bool {
        !self.sides[0].keys.is_empty()
    }

    pub fn keys(&self, side: usize, chunk: &Chunk) -> Result<Vec<Vector>> {
        self.sides[side].keys.evaluate(chunk)
    }

    /// Whether the output depends on which rows of this side found a match.
    pub fn tracks_matches(&self, side: usize) -> bool {
        self.sides[side].alone != Alone::Nothing
    }

    /// Whether a row of this side can be in the output when the other side is empty.
    pub fn gives_unmatched(&self, side: usize) -> bool {
        matches!(self.sides[side].alone, Alone::Unmatched | Alone::Marked)
    }

    pub fn build(&self, at: usize, chunks: Vec<Chunk>) -> Result<BuildSide> {
        let side = &self.sides[at];
        let (mut keys, mut terms, mut rows) = (Vec::new(), Vec::new(), Vec::new());
        for chunk in chunks {
            terms.push(self.band.as_ref().and_then(|band| band.terms(at, &chunk)));
            keys.push(Chunk { columns: side.keys.evaluate(&chunk)?, rows: chunk.rows });
            rows.push(side.needed.keep(chunk));
            pace::pause()?;
        }
        if rows.is_empty() {
            let rows = Chunk { columns: nulls(&side.fields, 0), rows: 0 };
            return Ok(BuildSide {
                side: at,
                rows,
                keys: KeyIndex::new(&[], 0, false)?,
                sorted: None,
                states: None,
            });
        }
        let (mut rows, keys) = (concat(rows)?, concat(keys)?);
        // Probing accesses rows at random, which is slow on run-length encoded columns.
        for column in rows.columns.iter_mut().filter(|column| !column.is_constant()) {
            if let Index::Runs(_) = column.index() {
                pace::pause()?;
                *column = column.flat()?.into();
            }
        }
        let keys = KeyIndex::new(&keys.columns, keys.rows, self.nulls_equal)?;
        let terms = terms.into_iter().collect::<Option<_>>().filter(|_| !keys.is_unique());
        let sorted = self
            .band
            .as_ref()
            .zip(terms)
            .map(|(band, terms)| band.sort(at, &concat(terms)?, &keys))
            .transpose()?;
        let states = match (&self.totals, &sorted) {
            (Some(totals), Some(sorted)) if sorted.is_exact => totals.prepare(&rows, &sorted.rows)?,
            _ => None,
        };
        Ok(BuildSide { side: at, rows, keys, sorted: sorted.map(Box::new), states })
    }

    /// Outputs the pairs for one chunk of the probe side, and notes in `held_matched` the build rows that found a match.
    /// Returns which probe rows found one, if the join needs to know.
    pub async fn probe(
        &self,
        chunk: Chunk,
        build: &BuildSide,
        held_matched: &mut [bool],
        output: &mut Output,
    ) -> Result<Option<BooleanBuffer>> {
        let side = &self.sides[1 - build.side];
        let keys = Joint::of(&side.keys.evaluate(&chunk)?, chunk.rows)?;
        let (numbers, chunk) = (build.keys.find(&keys.values, keys.combinations)?, side.needed.keep(chunk));
        if let Some((band, sorted)) = self.band.as_ref().zip(build.sorted.as_ref())
            && let Some(terms) = band.terms(1 - build.side, &chunk)
        {
            let ranges = band.find(sorted, &terms, &keys.index.spread(numbers))?;
            return self.probe_ranges(chunk, (build, sorted), ranges, held_matched, output).await;
        }
        let wants_matches = side.alone != Alone::Nothing;
        let mut matched = None;
        if self.filter.is_none() {
            let rows_of = |at: usize| build.keys.rows_of(numbers[at]);
            let found = || BooleanBuffer::collect_bool(numbers.len(), |at| !rows_of(at).is_empty());
            matched = wants_matches.then(|| keys.index.spread_bits(found()));
            if !held_matched.is_empty() {
                let used = keys.used()?.1.map(|used| used.values().to_vec());
                for rows in used
                    .unwrap_or_else(|| (0..numbers.len() as u32).collect())
                    .iter()
                    .map(|&at| rows_of(at as usize))
                {
                    if rows.first().is_some_and(|&first| !held_matched[first as usize]) {
                        rows.iter().for_each(|&row| held_matched[row as usize] = true);
                    }
                }
            }
        }
        if self.gives_pairs || self.filter.is_some() {
            let pairs = Pairs::of(&build.keys, &keys.index, numbers);
            matched = matched.or(self.give_pairs(&chunk, build, pairs, held_matched, output).await?);
        }
        Ok(matched)
    }

    /// As [`Self::probe`], given each row's range of the sorted build rows.
    async fn probe_ranges(
        &self,
        chunk: Chunk,
        (build, sorted): (&BuildSide, &Sorted),
        mut ranges: Vec<Range<usize>>,
        held_matched: &mut [bool],
        output: &mut Output,
    ) -> Result<Option<BooleanBuffer>> {
        if !sorted.is_exact || (self.gives_pairs && build.states.is_none()) {
            let pairs = Pairs::listed((0..).zip(ranges.into_iter().map(|range| &sorted.rows[range])));
            return self.give_pairs(&chunk, build, Box::new(pairs), held_matched, output).await;
        }
        let matched = BooleanBuffer::collect_bool(ranges.len(), |row| !ranges[row].is_empty());
        ranges.retain(|range| !range.is_empty());
        if !held_matched.is_empty() {
            sorted.mark(&ranges, held_matched);
        }
        if let Some((totals, states)) =
            self.totals.as_ref().zip(build.states.as_ref()).filter(|_| !ranges.is_empty())
        {
            output.emit(totals.with_states(chunk.filter(&matched)?, &ranges, states)?).await;
        }
        Ok(self.tracks_matches(1 - build.side).then_some(matched))
    }

    /// Outputs the pairs that pass the filter. If there is a filter, it notes and returns matches as [`Self::probe`] does.
    async fn give_pairs(
        &self,
        chunk: &Chunk,
        build: &BuildSide,
        all: Box<dyn Iterator<Item = Pairs> + Send + '_>,
        held_matched: &mut [bool],
        output: &mut Output,
    ) -> Result<Option<BooleanBuffer>> {
        let wants_matches = self.filter.is_some() && self.tracks_matches(1 - build.side);
        let mut notes = vec![false; if wants_matches { chunk.rows } else { 0 }];
        for pairs in all {
            let mut halves = pairs.gather(chunk, &build.rows)?;
            halves.rotate_left(1 - build.side);
            let [left, right] = halves;
            let joined = left.with(right.columns);
            let Some(filter) = &self.filter else {
                output.emit(joined).await;
                continue;
            };
            let passed = passing(filter, &joined)?;
            pairs.mark(&passed, &mut notes, held_matched);
            if self.gives_pairs {
                for kept in select(&joined, &passed)? {
                    output.emit(kept).await;
                }
            }
            pace::checkpoint().await;
        }
        Ok(wants_matches.then(|| notes.into()))
    }

    /// Outputs the rows of one side that the join gives on their own.
    pub async fn give_alone(
        &self,
        side: usize,
        chunk: Chunk,
        matched: BooleanBuffer,
        output: &mut Output,
    ) -> Result<()> {
        let chunk = self.sides[side].needed.keep(chunk);
        let given = match self.sides[side].alone {
            Alone::Nothing => Vec::new(),
            Alone::Matched => select(&chunk, &matched)?,
            Alone::Unmatched => select(&chunk, &!&matched)?,
            Alone::Marked => {
                vec![chunk.with([Vector::new(Arc::new(BooleanArray::new(matched, None)), Index::Flat)])]
            }
        };
        for mut piece in given {
            if self.gives_pairs {
                let other = &self.sides[1 - side];
                let padding =
                    other.needed.keep(Chunk { columns: nulls(&other.fields, piece.rows), rows: piece.rows });
                piece = if side == 0 { piece.with(padding.columns) } else { padding.with(piece.columns) };
            }
            output.emit(piece).await;
        }
        Ok(())
    }
}
