//! What each column of a stream's plan has to do with the stream's source.

use datafusion::common::{Column, DFSchemaRef};
use datafusion::logical_expr::Expr;

use super::position::Position;
use crate::walk::position;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Origin {
    /// Rows that have the same value here are in the same window.
    Window(WindowKey, Position),
    /// It is computed from the rows' time, or from their window. It has a position if it ascends with the windows.
    Time(Option<Position>),
    /// It is a copy of this column of the source, and the row depends on no source row that has another value there.
    Group(String),
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum WindowKey {
    Start,
    End,
    Time,
}

impl Origin {
    pub fn is_window(&self) -> bool {
        matches!(self, Self::Window(..))
    }

    pub fn is_time(&self) -> bool {
        matches!(self, Self::Window(..) | Self::Time(_))
    }

    pub fn position(&self) -> Option<Position> {
        match *self {
            Self::Window(_, position) => Some(position),
            Self::Time(position) => position,
            _ => None,
        }
    }

    /// What is left when the value may come from another row than the one that is traced.
    pub fn loosened(&self) -> Self {
        if self.is_time() { Self::Time(None) } else { Self::Other }
    }

    /// What is left when the row may depend on rows of other groups.
    pub fn ungrouped(&self) -> Self {
        if matches!(self, Self::Group(_)) { Self::Other } else { self.clone() }
    }
}

/// The origin of each column of one node.
#[derive(Clone)]
pub(super) struct Origins {
    pub schema: DFSchemaRef,
    pub columns: Vec<Origin>,
}

impl Origins {
    /// The column that `expr` copies, if it is no more than that.
    pub fn copied(&self, expr: &Expr) -> Option<usize> {
        position(expr, &self.schema)
    }

    pub fn of(&self, expr: &Expr) -> Origin {
        let is_time = |column: &Column| {
            self.schema.maybe_index_of_column(column).is_some_and(|at| self.columns[at].is_time())
        };
        match self.copied(expr) {
            Some(at) => self.columns[at].clone(),
            None if expr.column_refs().into_iter().any(is_time) => {
                Origin::Time(Position::of(expr, &|column| self.columns[self.copied(column)?].position()))
            }
            None => Origin::Other,
        }
    }

    /// The origins after a step that combines the rows which are equal in `keys`.
    pub fn combined_by(mut self, keys: &[Expr]) -> Self {
        let kept: Vec<_> = keys.iter().map(|key| self.of(key)).collect();
        self.columns
            .iter_mut()
            .filter(|origin| !kept.contains(origin))
            .for_each(|origin| *origin = origin.ungrouped());
        self
    }
}
