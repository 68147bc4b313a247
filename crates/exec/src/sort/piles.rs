//! Sorts rows that are in memory.
//!
//! While the leading key comes in long runs, the sort distributes slices into one bucket (a pile) per key value. A pile
//! that is already in order is passed on without a copy. Only unsorted piles are copied.

use std::collections::BTreeMap;

use arrow::compute::SortOptions;
use arrow::row::{RowConverter, SortField};
use datafusion::common::float_semantics::normalize_floats;
use datafusion::error::Result;
use dorsal_vector::{Index, Vector, run_ranges};
use futures::{StreamExt, stream};

use super::keys::{Keyed, SortKeys};
use super::permutation;
use super::runs::Runs;
use crate::chunks::{emit_all, generate};
use crate::spill::Resources;
use crate::{Chunks, pace};

/// The least average run length at which it pays to distribute runs into piles.
const LONG_RUN: usize = 64;

/// The caller has reserved the memory of `all`. A pile that has no room for its copy is sorted on disk.
pub(crate) fn sorted(all: Vec<Keyed>, keys: SortKeys, resources: Resources) -> Chunks {
    generate(move |mut output| async move {
        let (options, memory) = (&keys.options, resources.reserve_spillable("a sort"));
        // A stack of piles, each with the number of leading keys on which all its rows are equal.
        let mut piles = vec![(all, 0)];
        while let Some((mut pile, settled)) = piles.pop() {
            pace::checkpoint().await;
            if settled < options.len()
                && let Some(dealt) = deal(&mut pile, settled, options[settled])?
            {
                piles.extend(dealt.into_iter().rev().map(|pile| (pile, settled + 1)));
            } else if permutation::is_evidently_sorted(&pile, settled, options) {
                for part in pile {
                    output.emit(part.rows).await;
                }
            } else if memory.try_resize(pile.iter().map(Keyed::working_bytes).sum()).is_ok() {
                for chunk in permutation::apply(pile, settled, options)? {
                    output.emit(chunk?).await;
                }
            } else {
                memory.free();
                let mut runs = Runs::new(keys.clone(), resources.clone());
                runs.add(stream::iter(pile).map(|part| Ok(part.rows)).boxed()).await?;
                emit_all(runs.merged().await?, &mut output).await?;
            }
        }
        Ok(())
    })
}

/// Splits `pile` into one pile per value of `key`, in sort order. `None` if the key's runs are too short.
fn deal(pile: &mut [Keyed], key: usize, options: SortOptions) -> Result<Option<Vec<Vec<Keyed>>>> {
    let (mut rows, mut runs) = (0, 0);
    for part in pile.iter_mut() {
        pace::pause()?;
        let vector = &mut part.keys.columns[key];
        *vector = vector.clone().with_runs_of(LONG_RUN)?;
        rows += vector.rows();
        runs += if let Index::Runs(ends) = vector.index() { ends.len() } else { vector.rows() };
    }
    let Some(first) = pile.first().filter(|_| runs * LONG_RUN <= rows) else { return Ok(None) };
    let field = SortField::new_with_options(first.keys.columns[key].data_type().clone(), options);
    let (converter, mut piles) = (RowConverter::new(vec![field])?, BTreeMap::<_, Vec<_>>::new());
    for Keyed { rows, keys } in pile {
        pace::pause()?;
        let vector: &Vector = &keys.columns[key];
        let (values, ends) = match vector.index() {
            Index::Runs(ends) => (vector.values().clone(), ends.clone()),
            _ => (vector.flat()?, (1..=rows.rows as u32).collect()),
        };
        let values = converter.convert_columns(&[normalize_floats(&values)])?;
        for (value, run) in values.iter().zip(run_ranges(&ends)) {
            let part = Keyed { rows: rows.slice(run.clone()), keys: keys.slice(run) };
            piles.entry(value.owned()).or_default().push(part);
        }
    }
    Ok(Some(piles.into_values().collect()))
}
