//! How many bytes values take in memory.

use arrow::array::{Array, AsArray, OffsetSizeTrait};
use arrow::datatypes::DataType;

const VIEW_BYTES: usize = size_of::<u128>();

/// The bytes of each value of this type, or `None` if values differ in size.
pub fn fixed_size(data_type: &DataType) -> Option<usize> {
    match data_type {
        DataType::Null => Some(0),
        DataType::Boolean => Some(1),
        other => other.primitive_width(),
    }
}

/// The size of the array's own values. Arrow's count includes all the items of a sliced list's parent, and leaves out
/// the texts of views.
pub(crate) fn size_of_values(values: &dyn Array) -> usize {
    fn span<O: OffsetSizeTrait>(offsets: &[O]) -> (usize, usize) {
        let [first, last] = [0, offsets.len() - 1].map(|at| offsets[at].as_usize());
        (first, last - first)
    }
    fn of_lists<O: OffsetSizeTrait>(offsets: &[O], items: &dyn Array) -> usize {
        let (first, count) = span(offsets);
        size_of_val(offsets) + size_of_values(&items.slice(first, count))
    }
    match values.data_type() {
        plain if let Some(width) = plain.primitive_width() => width * values.len(),
        DataType::Utf8 => {
            let offsets = values.as_string::<i32>().value_offsets();
            size_of_val(offsets) + span(offsets).1
        }
        DataType::Utf8View => values.len() * VIEW_BYTES + values.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => values.len() * VIEW_BYTES + values.as_binary_view().total_buffer_bytes_used(),
        DataType::List(_) => of_lists(values.as_list::<i32>().offsets(), values.as_list::<i32>().values()),
        DataType::LargeList(_) => {
            of_lists(values.as_list::<i64>().offsets(), values.as_list::<i64>().values())
        }
        DataType::Map(..) => of_lists(values.as_map().offsets(), values.as_map().entries()),
        DataType::FixedSizeList(..) => size_of_values(values.as_fixed_size_list().values()),
        DataType::Struct(_) => values.as_struct().columns().iter().map(|field| size_of_values(field)).sum(),
        _ => values.to_data().get_slice_memory_size().unwrap_or_else(|_| values.get_buffer_memory_size()),
    }
}

/// The total size of the values at `positions`.
pub(crate) fn size_at(values: &dyn Array, positions: &[u32]) -> usize {
    let positions = positions.iter().map(|&at| at as usize);
    match values.as_string_opt::<i32>().map(|texts| texts.value_offsets()) {
        Some(offsets) => positions.map(|at| (offsets[at + 1] - offsets[at]) as usize).sum(),
        None => positions.map(value_sizes(values)).sum(),
    }
}

/// A function that gives the size of the value at a position. The size of a text is its length.
pub fn value_sizes(values: &dyn Array) -> Box<dyn Fn(usize) -> usize + '_> {
    fn spans<O: OffsetSizeTrait>(offsets: &[O], item_bytes: usize) -> Box<dyn Fn(usize) -> usize + '_> {
        Box::new(move |at| (offsets[at + 1] - offsets[at]).as_usize() * item_bytes)
    }
    match values.data_type() {
        fixed if let Some(bytes) = fixed_size(fixed) => Box::new(move |_| bytes),
        DataType::Utf8 => spans(values.as_string::<i32>().value_offsets(), 1),
        DataType::LargeUtf8 => spans(values.as_string::<i64>().value_offsets(), 1),
        DataType::Binary => spans(values.as_binary::<i32>().value_offsets(), 1),
        DataType::LargeBinary => spans(values.as_binary::<i64>().value_offsets(), 1),
        DataType::Utf8View => {
            let views = values.as_string_view().views();
            Box::new(move |at| views[at] as u32 as usize)
        }
        DataType::List(item) if let Some(bytes) = fixed_size(item.data_type()) => {
            spans(values.as_list::<i32>().value_offsets(), bytes)
        }
        _ => Box::new(move |at| size_of_values(&values.slice(at, 1))),
    }
}
