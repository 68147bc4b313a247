//! The functions by which `PIVOT` turns a group's list of slots, and its list of values, into columns.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::Int64Type;
use itertools::{Itertools, izip};

use super::Internal;

/// `pivot_order(slots, values)` puts each list of values in the order of its slots.
pub const PIVOT_ORDER: Internal = Internal::new("pivot_order", |arguments| {
    let [slots, values] = arguments else { return None };
    let (slots, places, values) = lists(slots, values)?;
    let mut order = (0..values.values().len() as u32).collect_vec();
    for (own, items) in slots.zip(places) {
        let order = &mut order[items.clone()];
        match own.iter().copied().minmax().into_option() {
            // No slot occurs twice, so here none is missing, and each one tells its place.
            Some((least, greatest)) if greatest.abs_diff(least) < own.len() as u64 => {
                izip!(own, items).for_each(|(slot, item)| order[(slot - least) as usize] = item as u32);
            }
            _ => order.sort_unstable_by_key(|&item| own[item as usize - items.start]),
        }
    }
    let (field, offsets, items, nulls) = values.clone().into_parts();
    let items = take(&items, &UInt32Array::from(order), None);
    Some(
        items
            .map(|items| Arc::new(ListArray::new(field, offsets, items, nulls)) as ArrayRef)
            .map_err(Into::into),
    )
});

/// `pivot_cell(slots, values, slot)` finds the value of one slot. The slots must ascend.
pub const PIVOT_CELL: Internal = Internal::new("pivot_cell", |arguments| {
    let [slots, values, wanted] = arguments else { return None };
    let ((slots, places, values), wanted) = (lists(slots, values)?, wanted.as_primitive_opt::<Int64Type>()?);
    let found = izip!(slots, places, wanted)
        .map(|(own, items, wanted)| Some((items.start + place_of(wanted?, own)?) as u32));
    Some(take(values.values(), &found.collect::<UInt32Array>(), None).map_err(Into::into))
})
.making_nulls();

fn place_of(wanted: i64, slots: &[i64]) -> Option<usize> {
    let if_all_are_there = usize::try_from(wanted).ok().filter(|&at| slots.get(at) == Some(&wanted));
    if_all_are_there.or_else(|| slots.binary_search(&wanted).ok())
}

/// Each row's slots, the places of its values, and those values. `None` unless the lists have the same lengths.
fn lists<'a>(
    slots: &'a ArrayRef,
    values: &'a ArrayRef,
) -> Option<(impl Iterator<Item = &'a [i64]>, impl Iterator<Item = Range<usize>>, &'a ListArray)> {
    let (slots, values) = (slots.as_list_opt::<i32>()?, values.as_list_opt::<i32>()?);
    let numbers = slots.values().as_primitive_opt::<Int64Type>()?.values();
    let places =
        |lists: &'a ListArray| lists.offsets().windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
    let are_alike = slots.offsets().lengths().eq(values.offsets().lengths());
    are_alike.then(|| (places(slots).map(|items| &numbers[items]), places(values), values))
}
