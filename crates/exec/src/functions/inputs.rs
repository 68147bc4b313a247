//! An aggregate's arguments, as the plain numbers that a [`Summary`] takes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, PrimitiveArray};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{ArrowPrimitiveType, DataType};
use datafusion::error::Result;
use dorsal_vector::Vector;

use super::summary::Summary;

/// The first `N` arguments, and a mask of the rows that pass the filter and have no NULL argument.
pub(super) struct Inputs<const N: usize, T: ArrowPrimitiveType> {
    pub columns: [ScalarBuffer<T::Native>; N],
    pub counted: Option<BooleanBuffer>,
}

impl<const N: usize, T: ArrowPrimitiveType> Inputs<N, T> {
    pub fn new(arguments: &[Vector], counted: Option<BooleanBuffer>) -> Result<Self> {
        let mut columns = std::array::from_fn(|_| Vec::new().into());
        for (column, argument) in columns.iter_mut().zip(arguments) {
            let mut values = argument.flat()?;
            if !PrimitiveArray::<T>::is_compatible(values.data_type()) {
                values = cast(&values, &whole::<T>())?;
            }
            *column = values.as_primitive::<T>().values().clone();
        }
        let counted =
            arguments.iter().filter_map(Vector::validity).chain(counted).reduce(|all, one| &all & &one);
        Ok(Self { columns, counted })
    }

    pub fn of_arrays(values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Self> {
        let counted = filter.map(|filter| Vector::from(Arc::new(filter.clone()) as ArrayRef).truth());
        Self::new(&values.iter().cloned().map(Vector::from).collect::<Vec<_>>(), counted)
    }

    pub fn add_to(&self, summary: &mut impl Summary<N, Input = T>, row: usize) {
        if self.counted.as_ref().is_none_or(|counted| counted.value(row)) {
            summary.add(self.columns.each_ref().map(|column| column[row]));
        }
    }
}

/// The Arrow type of `T`. A decimal gets scale 0, because here it carries the values of an integer type.
pub(super) fn whole<T: ArrowPrimitiveType>() -> DataType {
    match T::DATA_TYPE {
        DataType::Decimal128(digits, _) => DataType::Decimal128(digits, 0),
        other => other,
    }
}
