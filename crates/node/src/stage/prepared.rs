//! A stage whose subtasks are fixed, and what those have made so far.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use dorsal_cluster::Peer;
use dorsal_error::Result;
use dorsal_exec::exchange::Sizes;
use dorsal_exec::{Repeats, Routing};
use dorsal_sql::Stage;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_128;

use super::division::{self, Exchanged, Portion, Split, Target};
use crate::outputs::{OutputKey, Producer, Product, digest};
use crate::subtask::Fragment;

pub(super) struct Prepared {
    pub stage: Stage,
    pub fragment: Fragment,
    encoded: OnceLock<Bytes>,
    /// It stands for the outputs that the stage reads. If that changes, the stage is prepared anew.
    pub inputs: u128,
    /// For a stage that reads exchanges, what each subtask reads.
    pub portions: Vec<Portion>,
    /// Whether its exchanges have left the rows as their producers gave them.
    pub reads_undealt_rows: bool,
    /// Each subtask's key. There are none if workers are not to keep the outputs.
    pub keys: Vec<OutputKey>,
    pub repeats: Repeats,
    pub made: Mutex<Vec<Option<Made>>>,
}

/// A subtask that has completed.
#[derive(Clone)]
pub(super) struct Made {
    pub worker: Arc<Peer>,
    pub product: Product,
    pub was_taken_over: bool,
}

impl Made {
    fn partitions(&self) -> Option<(&Sizes, u64)> {
        if let Product::Partitions { sizes, version } = &self.product {
            Some((sizes, *version))
        } else {
            None
        }
    }
}

/// A stage that has run, as the next stage sees it.
pub(super) struct Finished {
    prepared: Arc<Prepared>,
    made: Vec<Made>,
}

impl Finished {
    /// `None` while a subtask has no output.
    pub fn of(prepared: &Arc<Prepared>) -> Option<Self> {
        let made = prepared.made.lock().iter().cloned().collect::<Option<_>>()?;
        Some(Self { prepared: prepared.clone(), made })
    }

    pub fn rows(&self) -> usize {
        self.made.iter().filter_map(Made::partitions).map(|(sizes, _)| sizes.total_rows()).sum()
    }

    pub fn producers(&self) -> Vec<Option<Producer>> {
        let producer = |(made, &key): (&Made, _)| {
            let has_rows = made.partitions().is_some_and(|(sizes, _)| !sizes.rows.is_empty());
            has_rows.then(|| Producer { worker: made.worker.id.clone(), key })
        };
        self.made.iter().zip(&self.prepared.keys).map(producer).collect()
    }

    /// A hash that changes if an output has been replaced by one with other rows.
    pub fn digest(inputs: &[Self]) -> u128 {
        let versions = |input: &Self| {
            input.made.iter().filter_map(|made| Some(made.partitions()?.1)).collect::<Vec<_>>()
        };
        digest(&inputs.iter().map(|input| (&input.prepared.keys, versions(input))).collect::<Vec<_>>())
    }

    /// An output that does not repeat has a version, and the same version is the very same output.
    fn repeats(&self) -> Repeats {
        if self.prepared.repeats == Repeats::Rows { Repeats::Rows } else { Repeats::RowsAndOrder }
    }

    fn routing(&self) -> Option<&Routing> {
        self.prepared.stage.plan.routing.as_ref()
    }
}

impl Prepared {
    /// With `keeps_keys_whole`, rows that an exchange has brought together by a hash stay together.
    pub fn new(stage: Stage, inputs: &[Finished], target: Target, keeps_keys_whole: bool) -> Result<Self> {
        let step = &stage.plan.step;
        let exchanged = inputs.iter().enumerate().map(|(at, input)| Exchanged {
            sizes: input.made.iter().filter_map(|made| Some(made.partitions()?.0)).collect(),
            split: match input.routing() {
                Some(Routing::Hash { .. }) if keeps_keys_whole || !step.may_split(at) => Split::Never,
                Some(Routing::Range(_)) => Split::Ties,
                _ => Split::Anywhere,
            },
            is_ordered: input.repeats() == Repeats::RowsAndOrder,
        });
        let reads_undealt_rows = matches!(inputs.first().and_then(Finished::routing), Some(Routing::Any));
        let divide = if reads_undealt_rows { division::apart } else { division::together };
        let portions = divide(&exchanged.collect::<Vec<_>>(), target);
        Ok(Self {
            fragment: Fragment {
                plan: stage.plan.encode()?,
                broadcasts: stage.broadcasts.clone(),
                received_bytes: 0,
            },
            encoded: OnceLock::new(),
            inputs: Finished::digest(inputs),
            keys: Vec::new(),
            repeats: step.repeats(&|at| inputs.get(at).map_or(Repeats::RowsAndOrder, Finished::repeats)),
            made: Mutex::new(vec![None; stage.subtasks.len() + portions.len()]),
            portions,
            reads_undealt_rows,
            stage,
        })
    }

    pub fn count(&self) -> usize {
        self.stage.subtasks.len() + self.portions.len()
    }

    /// The fragment as a peer is sent it.
    pub fn payload(&self) -> Result<Bytes> {
        Ok(match self.encoded.get() {
            Some(encoded) => encoded.clone(),
            None => self.fragment.encode().map(|encoded| self.encoded.get_or_init(|| encoded).clone())?,
        })
    }

    pub fn plan_digest(&self) -> u128 {
        xxh3_128(&self.fragment.plan)
    }

    /// Gives each subtask a key. `scanned` is the hash of the segments of the subtask with that number. Within one run
    /// the stage's name fixes its broadcasts, so those are hashed only `for_other_runs`.
    pub fn name_outputs(
        &mut self,
        stage: u128,
        scanned: impl Fn(usize) -> u128,
        for_other_runs: bool,
    ) -> Result<()> {
        let payload = for_other_runs.then(|| self.payload()).transpose()?.map(|payload| xxh3_128(&payload));
        let columns: Vec<_> = self.stage.scans.iter().map(|scan| &scan.columns).collect();
        let common = digest(&(payload, columns, self.inputs));
        let own = |number: usize| {
            self.portions.get(number).map_or_else(|| scanned(number), |portion| digest(&portion.slices))
        };
        self.keys = (0..self.count())
            .map(|number| OutputKey { stage, subtask: digest(&(common, own(number))) })
            .collect();
        Ok(())
    }
}
