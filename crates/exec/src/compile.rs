//! Compiles a plan's steps into operators, once for all the subtasks that run the plan.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use dorsal_vector::Chunk;
use futures::{StreamExt, TryStreamExt, stream};

use crate::aggregate::Aggregate;
use crate::chunks::first_rows;
use crate::exchange::sample;
use crate::filter::Filter;
use crate::formula::Formulas;
use crate::join::{AsOfJoin, HashJoin, NullAwareJoin, Totalling};
use crate::leading::LeadingRows;
use crate::operator::{Needed, Operator, Run};
use crate::sort::{Sort, Top};
use crate::unnest::Unnesting;
use crate::window::Window;
use crate::{Chunks, Operation, Pipeline, Step};

impl Pipeline {
    pub fn new(step: &Step, shared: &[Vec<Chunk>]) -> Result<Self> {
        Self::giving(step, shared, Needed::ALL)
    }

    fn giving(step: &Step, shared: &[Vec<Chunk>], needed: Needed) -> Result<Self> {
        let input = |at: usize, needed| Self::giving(&step.inputs[at], shared, needed);
        let whole = |at| input(at, Needed::ALL);
        let fields = || step.inputs[0].schema.fields();
        let used = || step.operation.terms().into_iter().flat_map(|term| term.columns());
        let only_used = || input(0, Needed::NONE.and(used()));
        Ok(Self::of(
            match &step.operation {
                Operation::Read(at) => Arc::new(Simple::Read(*at, step.schema.clone())),
                Operation::Shared(at) => Arc::new(Simple::Shared(shared[*at].clone())),
                Operation::Limit(rows) => Arc::new(Simple::Limit(whole(0)?, *rows)),
                Operation::Sample(every) => Arc::new(Simple::Sample(whole(0)?, *every)),
                Operation::Leading(plan) => {
                    Arc::new(LeadingRows::new(input(0, needed.and(used()))?, plan, fields())?)
                }
                Operation::Union => {
                    let branch = |(at, branch): (usize, &Step)| Ok((whole(at)?, branch.reads()));
                    Arc::new(Simple::Union(
                        step.inputs.iter().enumerate().map(branch).collect::<Result<_>>()?,
                    ))
                }
                Operation::Project(terms) => {
                    Arc::new(Simple::Project(only_used()?, Formulas::new(terms, fields())?))
                }
                Operation::Filter(term) => {
                    Arc::new(Filter::new(input(0, needed.and(used()))?, term, fields(), needed)?)
                }
                Operation::Aggregate { .. } if let Some(totalling) = Totalling::of(step)? => {
                    let sides = &totalling.step.inputs;
                    Arc::new(totalling.compile(|side, needed| Self::giving(&sides[side], shared, needed))?)
                }
                Operation::Aggregate { keys, calls, partial } => {
                    Arc::new(Aggregate::new(only_used()?, keys, calls, *partial, fields())?)
                }
                Operation::Merge { keys, calls, rows } => {
                    Arc::new(Aggregate::merging(whole(0)?, keys, calls, fields(), rows.fields())?)
                }
                Operation::Unnest(unnest) => Arc::new(Unnesting { input: whole(0)?, plan: unnest.clone() }),
                Operation::Sort(orders) => Arc::new(Sort::new(whole(0)?, orders, fields())?),
                Operation::Top(orders, rows) => Arc::new(Top::new(whole(0)?, orders, *rows, fields())?),
                Operation::Window(calls) => Arc::new(Window::new(whole(0)?, calls, fields())?),
                Operation::Join(join) if join.null_aware => {
                    Arc::new(NullAwareJoin::new(join, &step.inputs, input)?)
                }
                Operation::Join(join) => Arc::new(HashJoin::new(join, &step.inputs, &needed, input)?),
                Operation::AsOf(join) => {
                    Arc::new(AsOfJoin::new(join, &step.inputs, &needed, [whole(0)?, whole(1)?])?)
                }
            },
            step.schema.clone(),
        ))
    }
}

/// The operators that keep no rows.
enum Simple {
    Read(usize, SchemaRef),
    Shared(Vec<Chunk>),
    Limit(Pipeline, usize),
    Sample(Pipeline, usize),
    /// Each branch, with the source's inputs that it reads.
    Union(Vec<(Pipeline, Vec<usize>)>),
    Project(Pipeline, Formulas),
}

impl Operator for Simple {
    fn run(self: Arc<Self>, run: Run) -> Chunks {
        match &*self {
            Self::Read(input, schema) => run.source.read(*input, schema, run.time_group),
            Self::Shared(chunks) => stream::iter(chunks.clone()).map(Ok).boxed(),
            Self::Union(inputs) => {
                // In a union of many scans, a subtask usually has rows for one.
                let wanted =
                    inputs.iter().filter(|(_, reads)| reads.iter().any(|&at| run.source.may_have_rows(at)));
                let wanted: Vec<_> = wanted.map(|(input, _)| input.clone()).collect();
                stream::iter(wanted).flat_map(move |input| input.start(&run)).boxed()
            }
            Self::Project(input, formulas) => {
                let formulas = formulas.clone();
                input
                    .start(&run)
                    .map_ok(move |chunk| stream::iter(formulas.project(chunk)))
                    .try_flatten()
                    .boxed()
            }
            Self::Limit(input, rows) => first_rows(input.start(&run), *rows),
            Self::Sample(input, every) => sample(input.start(&run), *every),
        }
    }
}
