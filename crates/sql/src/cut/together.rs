//! Brings the rows that are equal in some keys into one subtask.

use std::collections::BTreeSet;

use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use dorsal_exec::Term;
use itertools::Itertools;

use super::closing::Load;
use super::fragment::Fragment;
use super::{Cut, Placed, keys};

pub(super) fn columns(keys: &[Expr], schema: &DFSchema) -> BTreeSet<usize> {
    keys.iter().filter_map(|key| keys::column(key, schema)).collect()
}

impl Cut {
    /// Uses the tables' partitioning if that divides the work well, and otherwise an exchange. If the rows are too few
    /// for an exchange, any partitioning will do that `suits`.
    pub(super) fn together(
        &self,
        placed: &Placed,
        keys: &[Expr],
        schema: &DFSchema,
        suits: impl Fn(&Load) -> bool,
    ) -> Result<Option<Fragment>> {
        let (Some(fragment), columns) = (placed.fragment(), columns(keys, schema)) else { return Ok(None) };
        if fragment.is_hashed_by(&columns) {
            return Ok(Some(fragment.clone()));
        }
        let stored =
            fragment.grouped_by(&columns).and_then(|grouped| Some((grouped.load(&self.capacity)?, grouped)));
        let (stored, rows) = (stored.filter(|(load, _)| suits(load)), placed.estimate.rows);
        let is_settled = stored.as_ref().is_some_and(|(load, _)| !load.is_skewed);
        if is_settled || keys.is_empty() || !self.is_large(rows.likely) {
            return Ok(stored.map(|(_, grouped)| grouped));
        }
        Ok(fragment.hashed(keys.iter().map(|key| Term::bind(key, schema)).try_collect()?, rows.most))
    }
}
