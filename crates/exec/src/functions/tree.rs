//! Summarises any range of rows, in any order, in time that grows with the logarithm of its length.

use std::ops::Range;

use datafusion::error::Result;

use super::inputs::Inputs;
use super::summary::Summary;
use crate::pace;

const FAN_OUT: usize = 16;

pub(super) struct Tree<const N: usize, S: Summary<N>> {
    inputs: Inputs<N, S::Input>,
    /// The rows are level zero. An item of `above[n]` summarises `FAN_OUT` items of level `n`.
    above: Vec<Vec<S>>,
}

impl<const N: usize, S: Summary<N>> Tree<N, S> {
    pub fn new(inputs: Inputs<N, S::Input>, mut items: usize) -> Result<Self> {
        let mut tree = Self { inputs, above: Vec::new() };
        while items >= FAN_OUT {
            items /= FAN_OUT;
            let mut level: Vec<_> = (0..items).map(|_| S::default()).collect();
            pace::in_steps(items, |some| {
                some.for_each(|at| {
                    tree.add_each(&mut level[at], tree.above.len(), at * FAN_OUT..(at + 1) * FAN_OUT)
                });
            })?;
            tree.above.push(level);
        }
        Ok(tree)
    }

    pub fn summarise(&self, mut items: Range<usize>) -> S {
        let mut summary = S::default();
        for level in 0.. {
            let whole = items.start.div_ceil(FAN_OUT)..items.end / FAN_OUT;
            if whole.is_empty() {
                self.add_each(&mut summary, level, items);
                break;
            }
            self.add_each(&mut summary, level, items.start..whole.start * FAN_OUT);
            self.add_each(&mut summary, level, whole.end * FAN_OUT..items.end);
            items = whole;
        }
        summary
    }

    fn add_each(&self, summary: &mut S, level: usize, items: Range<usize>) {
        match level.checked_sub(1) {
            None => items.for_each(|row| self.inputs.add_to(summary, row)),
            Some(at) => self.above[at][items].iter().for_each(|part| summary.merge(part)),
        }
    }
}
