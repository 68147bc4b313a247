//! Computes the permutation that sorts rows by their keys. The sort is stable.

use arrow::array::UInt32Array;
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::SortOptions;
use arrow::row::{RowConverter, SortField};
use datafusion::common::float_semantics::normalize_floats;
use datafusion::error::Result;
use dorsal_vector::{CHUNK_ROWS, Chunk, Index, Vector, has_ordinals, ordinals};
use itertools::Itertools;

use super::keys::Keyed;
use super::radix;
use crate::chunks::concat;
use crate::pace;

/// For each chunk, its keys.
type Keys<'a> = [&'a [Vector]];

fn keys_from(parts: &[Keyed], settled: usize) -> Vec<&[Vector]> {
    parts.iter().map(|part| &part.keys.columns[settled..]).collect()
}

/// Whether a quick look shows that the rows are sorted. They are known to be equal in the first `settled` keys.
pub(super) fn is_evidently_sorted(parts: &[Keyed], settled: usize, options: &[SortOptions]) -> bool {
    settled == options.len()
        || parts.is_empty()
        || first_key_decides(&keys_from(parts, settled), &options[settled..])
}

/// The rows of `parts` in sort order. They are known to be equal in the first `settled` keys, which are not all keys.
pub(super) fn apply(
    parts: Vec<Keyed>,
    settled: usize,
    options: &[SortOptions],
) -> Result<Box<dyn Iterator<Item = Result<Chunk>> + Send>> {
    let order = first(usize::MAX, &keys_from(&parts, settled), &options[settled..])?;
    let parts: Vec<_> = parts.into_iter().map(|part| part.rows).collect();
    if order.is_sorted() {
        return Ok(Box::new(parts.into_iter().map(Ok)));
    }
    let (whole, order) = (concat(parts)?, UInt32Array::from(order));
    let starts = (0..order.len()).step_by(CHUNK_ROWS);
    Ok(Box::new(
        starts.map(move |start| Ok(whole.take(&order.slice(start, CHUNK_ROWS.min(order.len() - start)))?)),
    ))
}

/// Whether the first key alone shows that the rows are sorted. This is a fast path for ascending times.
fn first_key_decides(keys: &Keys<'_>, options: &[SortOptions]) -> bool {
    let follows = |before: i64, after: i64| before < after || (before == after && options.len() == 1);
    let mut last = None;
    !options[0].descending
        && keys.iter().all(|chunk| {
            let key = &chunk[0];
            let is_plain = !matches!(key.index(), Index::Codes(_)) && key.values().null_count() == 0;
            let may_tie = options.len() == 1 || *key.index() == Index::Flat;
            let Some(values) = ordinals(key.values()).filter(|_| is_plain && may_tie) else { return false };
            let within = values.iter().zip(&values[1..]).fold(true, |all, (&a, &b)| all & follows(a, b));
            within && last.replace(values[values.len() - 1]).is_none_or(|last| follows(last, values[0]))
        })
}

/// The positions of the first `limit` rows in sort order. Requires at least one chunk and one key.
pub(super) fn first(limit: usize, keys: &Keys<'_>, options: &[SortOptions]) -> Result<Vec<u32>> {
    fn least<T: Ord>(mut items: Vec<T>, limit: usize) -> Vec<T> {
        if limit < items.len() {
            items.select_nth_unstable(limit);
            items.truncate(limit);
        }
        items
    }
    let rows: usize = keys.iter().map(|chunk| chunk[0].rows()).sum();
    if let Some(packed) = pack(rows, keys, options)? {
        let (mut packed, position) = (least(packed, limit), (rows as u128).next_power_of_two() - 1);
        radix::sort(&mut packed)?;
        return Ok(packed.into_iter().map(|packed| (packed & position) as u32).collect());
    }
    let fields = keys[0].iter().zip(options);
    let fields = fields.map(|(key, &options)| SortField::new_with_options(key.data_type().clone(), options));
    let converter = RowConverter::new(fields.collect())?;
    let mut encoded = converter.empty_rows(rows, 0);
    for chunk in keys {
        let columns = chunk.iter().map(|key| Ok(normalize_floats(&key.flat()?)));
        converter.append(&mut encoded, &columns.collect::<Result<Vec<_>>>()?)?;
        pace::pause()?;
    }
    if limit >= rows {
        return radix::order_of(&encoded);
    }
    let mut first = least(encoded.iter().map(|row| row.data()).zip(0..).collect(), limit);
    radix::merge_sort(&mut first)?;
    Ok(first.into_iter().map(|(_, at)| at).collect())
}

/// Packs each row's keys, followed by its position, into the bits of one integer. `None` if they do not fit.
fn pack(rows: usize, keys: &Keys<'_>, options: &[SortOptions]) -> Result<Option<Vec<u128>>> {
    let mut packed = Vec::with_capacity(rows);
    pace::in_steps(rows, |some| packed.extend(some.map(|row| row as u128)))?;
    let mut shift = rows.next_power_of_two().ilog2();
    for (key, options) in options.iter().enumerate().rev() {
        let Some(parts) = numbers(keys.iter().map(|chunk| &chunk[key]).collect())? else { return Ok(None) };
        let all = parts.iter().flat_map(|(values, _)| values.iter().copied());
        let (least, greatest) = all.fold((i64::MAX, i64::MIN), |(a, b), value| (a.min(value), b.max(value)));
        // Reserve a number at each end of the range for NULL.
        let last = u128::from(greatest.abs_diff(least)) + 2;
        if shift + last.ilog2() >= u128::BITS {
            return Ok(None);
        }
        let origin = if options.descending { greatest } else { least };
        let (null, mut rest) = (if options.nulls_first { 0 } else { last }, packed.iter_mut());
        for (values, nulls) in &parts {
            pace::pause()?;
            for ((row, value), packed) in values.iter().enumerate().zip(&mut rest) {
                let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
                *packed |= if is_null { null } else { u128::from(value.abs_diff(origin)) + 1 } << shift;
            }
        }
        shift += last.ilog2() + 1;
    }
    Ok(Some(packed))
}

/// One key column of one chunk, as integers that sort in the same order as its values.
type Numbers = (ScalarBuffer<i64>, Option<NullBuffer>);

/// Maps a key to integers. Values such as text map to their rank. `None` if they repeat too little for that to pay.
fn numbers(parts: Vec<&Vector>) -> Result<Option<Vec<Numbers>>> {
    const FEW_ROWS: usize = 256;
    let nulls = |part: &Vector| part.validity().map(NullBuffer::new);
    if has_ordinals(parts[0].data_type()) {
        return parts
            .into_iter()
            .map(|part| Ok(ordinals(&part.flat()?).map(|all| (all, nulls(part)))))
            .collect();
    }
    let (converter, mut encoded) =
        (RowConverter::new(vec![SortField::new(parts[0].data_type().clone())])?, Vec::new());
    for part in parts {
        pace::pause()?;
        let part =
            if *part.index() == Index::Flat { Vector::encode(part.values().clone())? } else { part.clone() };
        if (*part.index() == Index::Flat && part.rows() > FEW_ROWS) || part.data_type().is_nested() {
            return Ok(None);
        }
        encoded.push((converter.convert_columns(&[normalize_floats(part.values())])?, part));
    }
    let known: Vec<_> = encoded.iter().flat_map(|(values, _)| values).sorted_unstable().dedup().collect();
    let ranks = encoded.iter().map(|(values, part)| {
        let ranks = values.iter().map(|value| known.partition_point(|other| *other < value) as i64);
        (part.index().spread(ranks.collect()).into(), nulls(part))
    });
    Ok(Some(ranks.collect()))
}
