//! Expressions that refer to columns by position, so that they mean the same on any worker.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::{Field, FieldRef, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, SortExpr};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::codec;
use crate::functions::comparing::CANONICAL_NAN;

/// An expression whose column names end in their position, as in `price@3`.
#[derive(Clone, Debug, PartialEq)]
pub struct Term(pub(crate) Expr);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub term: Term,
    pub descending: bool,
    pub nulls_first: bool,
}

impl Term {
    pub fn bind(expr: &Expr, input: &DFSchema) -> Result<Self> {
        let bound = expr.clone().transform_up(|expr| match expr {
            Expr::Alias(alias) => Ok(Transformed::yes(*alias.expr)),
            Expr::Column(column) => {
                Ok(Transformed::yes(Self::column(&column.name, input.index_of_column(&column)?).0))
            }
            other => Ok(Transformed::no(other)),
        });
        bound.data().map(Self)
    }

    pub fn column(name: &str, position: usize) -> Self {
        Self(Expr::Column(Column::new_unqualified(format!("{name}@{position}"))))
    }

    /// The column's position, if the term is a bare column.
    pub fn as_column(&self) -> Option<usize> {
        self.0.try_as_col().map(position)
    }

    /// Whether the term survives serialisation unchanged, so that another worker can run it.
    pub fn is_portable(&self) -> bool {
        codec::encode(&self.0).and_then(|bytes| codec::decode(&bytes)).is_ok_and(|read| read == self.0)
    }

    pub fn is_volatile(&self) -> bool {
        self.0.is_volatile()
    }

    /// The same value, as a term over the input of the projection `below`.
    pub(crate) fn through(&self, below: &[Self]) -> Result<Self> {
        let inlined = self.0.clone().transform_up(|expr| match &expr {
            Expr::Column(column) => Ok(Transformed::yes(below[position(column)].0.clone())),
            _ => Ok(Transformed::no(expr)),
        });
        inlined.data().map(Self)
    }

    pub(crate) fn columns(&self) -> BTreeSet<usize> {
        self.0.column_refs().into_iter().map(position).collect()
    }
}

impl Order {
    pub(crate) fn options(&self) -> SortOptions {
        SortOptions::new(self.descending, self.nulls_first)
    }

    pub fn bind(sort: &SortExpr, input: &DFSchema) -> Result<Self> {
        Ok(Self {
            term: Term::bind(&sort.expr, input)?,
            descending: !sort.asc,
            nulls_first: sort.nulls_first,
        })
    }
}

pub(crate) fn position(column: &Column) -> usize {
    let number = column.name.rsplit_once('@').and_then(|(_, number)| number.parse().ok());
    number.expect("a term's columns are numbered")
}

/// The positions of the columns that `expr` reads, and a schema of just those.
pub(crate) fn scope(expr: &Expr, input: &[FieldRef]) -> Result<(Vec<usize>, DFSchema)> {
    let columns: BTreeSet<_> = expr.column_refs().into_iter().collect();
    let fields = columns
        .iter()
        .map(|column| Field::clone(&input[position(column)]).with_name(&column.name).with_nullable(true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>())).try_into()?;
    Ok((columns.into_iter().map(position).collect(), schema))
}

impl Serialize for Term {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(&codec::encode(&self.0).map_err(ser::Error::custom)?)
    }
}

impl<'de> Deserialize<'de> for Term {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        codec::decode(<&[u8]>::deserialize(from)?).map(Self).map_err(de::Error::custom)
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unnumbered = self.0.clone().transform_up(|expr| match &expr {
            Expr::Column(column) if let Some((name, _)) = column.name.rsplit_once('@') => {
                Ok(Transformed::yes(Expr::Column(Column::new_unqualified(name))))
            }
            _ if let Some([inner]) = CANONICAL_NAN.arguments(&expr) => Ok(Transformed::yes(inner.clone())),
            _ => Ok(Transformed::no(expr)),
        });
        write!(f, "{}", unnumbered.data().map_err(|_| fmt::Error)?.human_display())
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.term, if self.descending { " DESC" } else { "" })
    }
}
