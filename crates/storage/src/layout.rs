//! Applies a table's definition to Arrow rows: gives their schema, validates them and splits them into partitions.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::SchemaRef;
use dorsal_model::{InvalidTable, Key, PartitionKey, Partitioner, Scalar, TableDefinition};
use dorsal_vector::arrow_schema;
use foldhash::HashMap;

use crate::scalar_at;

/// The first row that a table cannot take. `row` counts from 0 within the columns checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadRow {
    pub row: usize,
    pub column: String,
    pub cause: String,
}

#[derive(Debug)]
pub struct Layout {
    definition: TableDefinition,
    schema: SchemaRef,
    partitioner: Partitioner,
    key: Option<Key>,
    key_columns: Vec<usize>,
}

impl Layout {
    pub fn new(definition: TableDefinition) -> Result<Self, InvalidTable> {
        Self::with_key(definition, None)
    }

    pub fn with_key(definition: TableDefinition, key: Option<Key>) -> Result<Self, InvalidTable> {
        key.iter().try_for_each(|key| definition.check_key(key))?;
        let key_columns = key
            .iter()
            .flat_map(|key| &key.columns)
            .filter_map(|name| definition.column_index(name))
            .collect();
        Ok(Self {
            partitioner: definition.partitioner()?,
            schema: arrow_schema(&definition),
            definition,
            key,
            key_columns,
        })
    }

    pub fn key(&self) -> Option<&Key> {
        self.key.as_ref()
    }

    /// The positions of the key's columns.
    pub fn key_columns(&self) -> &[usize] {
        &self.key_columns
    }

    pub fn definition(&self) -> &TableDefinition {
        &self.definition
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn partitioner(&self) -> &Partitioner {
        &self.partitioner
    }

    /// Finds the first bad row in `columns`, which have the schema's types.
    pub fn check(&self, columns: &[ArrayRef]) -> Result<(), BadRow> {
        let has_null_key = self.partitioner.columns().any(|column| columns[column].null_count() > 0);
        match has_null_key || self.partitioner.may_refuse() {
            true => self.split(columns).map(drop),
            false => self.first_forbidden_null(columns).map_or(Ok(()), Err),
        }
    }

    /// Groups the row numbers by partition, keeping their order. Fails if any row is invalid or fits no partition.
    pub fn split(&self, columns: &[ArrayRef]) -> Result<Vec<(PartitionKey, Vec<u32>)>, BadRow> {
        let rows = columns.first().map_or(0, |column| column.len());
        let (mut partitions, mut bad) =
            (vec![(PartitionKey(Vec::new()), (0..rows as u32).collect())], Vec::new());
        bad.extend(self.first_forbidden_null(columns));
        for (level, column) in self.partitioner.columns().enumerate() {
            match self.parts(level, column, &columns[column]) {
                Ok((parts, of_row)) => partitions = subdivide(partitions, &parts, &of_row),
                Err(row) => bad.push(row),
            }
        }
        partitions.retain(|(_, rows): &(_, Vec<_>)| !rows.is_empty());
        bad.into_iter().min_by_key(|bad| bad.row).map_or(Ok(partitions), Err)
    }

    /// Returns the distinct partition key parts at one level, and for each row the index of its part.
    fn parts<'a>(
        &self,
        level: usize,
        column: usize,
        values: &'a ArrayRef,
    ) -> Result<(Vec<Scalar<'a>>, Vec<u32>), BadRow> {
        let differs = dorsal_vector::changes(values).expect("the values of every column type compare");
        let (mut parts, mut known, mut of_row) =
            (Vec::new(), HashMap::default(), Vec::with_capacity(values.len()));
        for row in 0..values.len() {
            of_row.push(match row.checked_sub(1).filter(|&before| !differs.value(before)) {
                Some(before) => of_row[before],
                None => *known.entry(self.key_part(level, column, values, row)?).or_insert_with_key(|part| {
                    parts.push(part.clone());
                    parts.len() as u32 - 1
                }),
            });
        }
        Ok((parts, of_row))
    }

    fn key_part<'a>(
        &self,
        level: usize,
        column: usize,
        values: &'a dyn Array,
        row: usize,
    ) -> Result<Scalar<'a>, BadRow> {
        let column = &self.definition.columns[column];
        let bad = |cause| BadRow { row, column: column.name.clone(), cause };
        let value =
            scalar_at(values, row).ok_or_else(|| bad("NULL is not allowed in a partition column".into()))?;
        self.partitioner.part(level, value.clone()).ok_or_else(|| {
            let value = value.display(column.column_type);
            bad(format!("{value:?} fits no partition; see the table's partitionBy[{level}]"))
        })
    }

    fn first_forbidden_null(&self, columns: &[ArrayRef]) -> Option<BadRow> {
        (self.definition.columns.iter().zip(columns).enumerate())
            .filter_map(|(at, (column, values))| {
                let cause = match column.nullable {
                    _ if self.key_columns.contains(&at) => {
                        "NULL is not allowed in a column of the table's key"
                    }
                    false => "NULL is not allowed, as the column has nullable: false",
                    true => return None,
                };
                let row = values.nulls()?.iter().position(|valid| !valid)?;
                Some(BadRow { row, column: column.name.clone(), cause: cause.into() })
            })
            .min_by_key(|bad| bad.row)
    }
}

type Partitions = Vec<(PartitionKey, Vec<u32>)>;

fn subdivide(partitions: Partitions, parts: &[Scalar<'_>], of_row: &[u32]) -> Partitions {
    let (mut finer, mut places) = (Partitions::new(), vec![None; parts.len()]);
    for (key, rows) in partitions {
        let first = finer.len();
        for row in rows {
            let part = of_row[row as usize] as usize;
            let place = places[part].filter(|&place| place >= first).unwrap_or_else(|| {
                let longer = key.0.iter().cloned().chain([parts[part].clone().into_owned()]);
                finer.push((PartitionKey(longer.collect()), Vec::new()));
                finer.len() - 1
            });
            places[part] = Some(place);
            finer[place].1.push(row);
        }
    }
    finer
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{layout, rows};

    #[test]
    fn every_row_goes_to_one_partition() {
        let columns = rows(&[(Some(150), Some("a")), (Some(1), Some("b")), (Some(100), Some("c"))]);
        let mut partitions = layout().split(&columns).unwrap();
        partitions.sort();
        let key = |range| PartitionKey(vec![Scalar::Int(range)]);
        assert_eq!(partitions, [(key(0), vec![1]), (key(1), vec![0, 2])]);
    }

    #[test]
    fn the_first_bad_row_is_named() {
        let first_bad = |second, third| {
            let bad = layout().check(&rows(&[(Some(1), Some("a")), second, third])).unwrap_err();
            format!("{} {}: {}", bad.row, bad.column, bad.cause)
        };
        let (unnamed, null_key, too_big) = ((Some(1), None), (None, Some("b")), (Some(500), Some("c")));
        assert_eq!(
            first_bad(unnamed, null_key),
            "1 name: NULL is not allowed, as the column has nullable: false"
        );
        assert_eq!(first_bad(null_key, unnamed), "1 id: NULL is not allowed in a partition column");
        assert_eq!(
            first_bad(too_big, unnamed),
            "1 id: \"500\" fits no partition; see the table's partitionBy[0]"
        );
    }
}
