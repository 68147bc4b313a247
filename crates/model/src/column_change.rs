//! The ways in which the columns of a table that has rows can change. None of them rewrites a file.

use serde::{Deserialize, Serialize};

use crate::{Column, ColumnType, FormerColumns, InvalidTable, Scalar, TableDefinition};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum ColumnChange {
    Add(Column),
    Drop(String),
    Rename {
        from: String,
        to: String,
    },
    /// The column of this name takes a type that holds all its values, or begins to allow NULL.
    Widen(Column),
}

impl ColumnChange {
    /// The name that the column has before the change, or the name of a new column.
    pub fn column(&self) -> &str {
        match self {
            Self::Add(Column { name, .. }) | Self::Widen(Column { name, .. }) => name,
            Self::Drop(name) | Self::Rename { from: name, .. } => name,
        }
    }

    /// Updates a reference to a column.
    pub fn rename(&self, name: &mut String) {
        if let Self::Rename { from, to } = self
            && from == name
        {
            name.clone_from(to);
        }
    }
}

impl ColumnType {
    /// The digits before and after the point that an exact number may have.
    pub fn digits(self) -> Option<(u8, u8)> {
        match self {
            Self::SmallInt => Some((5, 0)),
            Self::Integer => Some((10, 0)),
            Self::BigInt => Some((19, 0)),
            Self::Decimal { precision, scale } => Some((precision - scale, scale)),
            _ => None,
        }
    }

    fn is_integer(self) -> bool {
        matches!(self, Self::SmallInt | Self::Integer | Self::BigInt)
    }

    /// Whether `wider` holds each of this type's values exactly.
    pub fn widens_to(self, wider: Self) -> bool {
        match (self, wider, self.digits().zip(wider.digits())) {
            (Self::SmallInt, Self::Real, _)
            | (Self::SmallInt | Self::Integer | Self::Real, Self::Double, _) => true,
            (Self::Decimal { .. }, _, _) if wider.is_integer() => false,
            (_, _, Some((own, other))) => own.0 <= other.0 && own.1 <= other.1,
            _ => self == wider,
        }
    }

    /// The form that one of this type's values has in the statistics of a `wider` column.
    pub fn widened(self, value: &Scalar<'static>, wider: Self) -> Scalar<'static> {
        match (value, self.digits(), wider.digits()) {
            (Scalar::Int(int), Some((_, own)), Some((_, scale))) => {
                Scalar::Int(int.saturating_mul(10_i128.pow((scale - own).into())))
            }
            (Scalar::Int(int), Some(_), None) => Scalar::float(*int as f64),
            _ => value.clone(),
        }
    }
}

impl TableDefinition {
    /// The definition after the change, or why the change is not possible.
    pub fn changed(&self, change: &ColumnChange) -> Result<Self, String> {
        let (mut new, name) = (self.clone(), change.column());
        let is_partition_column = self.partition_by.iter().any(|level| level.column == name);
        match (change, self.column_index(name)) {
            (ColumnChange::Add(_), Some(_)) => return Err(format!("there is a column {name:?} already")),
            (ColumnChange::Add(column), None) if !column.nullable => {
                return Err(format!(
                    "the new column {name:?} must allow NULL, which the earlier rows have there"
                ));
            }
            (ColumnChange::Add(column), None) => new.columns.push(column.clone()),
            (_, None) => return Err(format!("there is no column {name:?}")),
            (ColumnChange::Drop(_), _)
                if is_partition_column || self.sort_by.iter().any(|own| own == name) =>
            {
                return Err(format!(
                    "the rows are partitioned or sorted by {name:?}, so it cannot be dropped"
                ));
            }
            (ColumnChange::Drop(_), Some(at)) => _ = new.columns.remove(at),
            (ColumnChange::Rename { to, .. }, _) if self.column_index(to).is_some() => {
                return Err(format!("there is a column {to:?} already"));
            }
            (ColumnChange::Rename { .. }, Some(at)) => {
                let levels = new.partition_by.iter_mut().map(|level| &mut level.column);
                levels
                    .chain(&mut new.sort_by)
                    .chain([&mut new.columns[at].name])
                    .for_each(|own| change.rename(own));
            }
            (ColumnChange::Widen(column), Some(at)) => {
                let (from, to) = (self.columns[at].column_type, column.column_type);
                if !from.widens_to(to) {
                    return Err(format!("{name:?} is {from}, and {to} cannot hold all its values exactly"));
                } else if self.columns[at].nullable && !column.nullable {
                    return Err(format!("{name:?} allows NULL, and must go on doing so"));
                } else if is_partition_column && from != to && !to.is_integer() {
                    return Err(format!(
                        "the rows are partitioned by {name:?}, so it can only become a wider integer"
                    ));
                }
                new.columns[at] = column.clone();
            }
        }
        Ok(new)
    }

    /// The changes after which this definition [extends](Self::extends) the `stored` one. A column is dropped or renamed
    /// only if `former` says so.
    pub fn changes_from(
        &self,
        stored: &Self,
        former: &FormerColumns,
    ) -> Result<Vec<ColumnChange>, InvalidTable> {
        let invalid = |cause| InvalidTable { field: "spec.columns".into(), cause };
        let (mut changes, mut wanted) = (Vec::new(), self.columns.iter());
        for old in &stored.columns {
            if former.dropped.contains(&old.name) {
                changes.push(ColumnChange::Drop(old.name.clone()));
                continue;
            }
            let is_its_name =
                |new: &&Column| new.name == old.name || former.renamed.get(&old.name) == Some(&new.name);
            let new = wanted.next().filter(is_its_name).ok_or_else(|| {
                invalid(format!(
                    "the stored column {:?} is missing or has moved; keep it in its place, or name it in renamedFrom or \
                     droppedColumns",
                    old.name
                ))
            })?;
            if new.name != old.name {
                changes.push(ColumnChange::Rename { from: old.name.clone(), to: new.name.clone() });
            }
            if (new.column_type, new.nullable) != (old.column_type, old.nullable) {
                changes.push(ColumnChange::Widen(new.clone()));
            }
        }
        let mut changed = std::borrow::Cow::Borrowed(stored);
        for change in &changes {
            changed = std::borrow::Cow::Owned(changed.changed(change).map_err(invalid)?);
        }
        self.extends(&changed).map(|()| changes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn definition(columns: &str) -> TableDefinition {
        let column = |text: &str| {
            let (name, column_type) = text.split_once(' ').unwrap();
            Column { name: name.into(), column_type: column_type.parse().unwrap(), nullable: true }
        };
        TableDefinition { columns: columns.split(", ").map(column).collect(), ..Default::default() }
    }

    #[test]
    fn a_type_widens_only_if_no_value_can_change() {
        let widens = |pair: &str| {
            let (from, to) = pair.split_once('>').unwrap();
            from.parse::<ColumnType>().unwrap().widens_to(to.parse().unwrap())
        };
        for pair in [
            "integer>bigint",
            "integer>double",
            "real>double",
            "bigint>decimal(21,2)",
            "decimal(4,1)>decimal(5,2)",
        ] {
            assert!(widens(pair), "{pair}");
        }
        for pair in [
            "bigint>integer",
            "bigint>double",
            "integer>real",
            "bigint>decimal(20,2)",
            "decimal(4,1)>decimal(4,2)",
            "decimal(4,0)>bigint",
            "date>timestamp",
            "integer>varchar",
        ] {
            assert!(!widens(pair), "{pair}");
        }
    }

    #[test]
    fn a_manifest_loses_a_column_only_by_naming_it() {
        let (stored, wanted) =
            (definition("a INTEGER, b DATE, c REAL"), definition("a BIGINT, d REAL, e DATE"));
        let former = |dropped: &str, renamed: &str| FormerColumns {
            dropped: vec![dropped.into()],
            renamed: [(renamed.into(), "d".into())].into(),
        };
        let changes = wanted.changes_from(&stored, &former("b", "c")).unwrap();
        assert_eq!(changes.iter().map(ColumnChange::column).collect::<Vec<_>>(), ["a", "b", "c"]);
        assert_eq!(wanted.changes_from(&wanted, &former("b", "c")), Ok(vec![]));
        for (misspelt, column) in [(former("bb", "c"), "\"b\""), (former("b", "cc"), "\"c\"")] {
            assert!(wanted.changes_from(&stored, &misspelt).unwrap_err().cause.contains(column));
        }
    }
}
