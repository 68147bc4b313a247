//! A fragment: the part of a plan that runs in subtasks. It grows as the cut pushes operators into it.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::DFSchemaRef;
use datafusion::logical_expr::LogicalPlan;
use dorsal_exec::{Operation, Routing, Step, Term};

use super::keys::{self, Key};
use super::time_groups::TimeGroups;
use crate::TableView;

/// Invariant: concatenating the subtasks' outputs gives the output of the operators that the fragment contains.
#[derive(Clone)]
pub(super) struct Fragment {
    pub step: Step,
    pub schema: DFSchemaRef,
    /// A fragment reads either scans or exchanges.
    pub scans: Vec<Arc<TableView>>,
    pub exchanges: Vec<Exchange>,
    pub broadcasts: Vec<LogicalPlan>,
    /// For scans, the levels of their partitioning. For exchanges, the keys that they are hashed by.
    pub keys: Vec<Key>,
    /// Whether partitions that agree in all `keys` must go to the same subtask. If not, any split is correct. Dropping
    /// a scan's key only makes subtasks larger, so it never makes a fragment incorrect.
    pub is_keyed: bool,
    /// For each output column, the position of the table column that it copies. Valid only while there is one scan.
    pub stored: Vec<Option<usize>>,
    pub time_groups: Vec<TimeGroups>,
}

/// The rows of an earlier fragment, dealt anew.
#[derive(Clone)]
pub(super) struct Exchange {
    pub producer: Arc<Fragment>,
    pub routing: Routing,
    /// The most rows that the producer may give.
    pub rows: f64,
}

impl Fragment {
    pub fn scan(view: TableView, schema: &DFSchemaRef) -> Self {
        Self {
            step: Step::read(0, schema.inner()),
            exchanges: Vec::new(),
            schema: schema.clone(),
            keys: Key::of(&view),
            is_keyed: false,
            stored: view.columns.iter().copied().map(Some).collect(),
            scans: vec![Arc::new(view)],
            broadcasts: Vec::new(),
            time_groups: Vec::new(),
        }
    }

    /// A new fragment that reads this one's rows through an exchange. `None` if the routing cannot be sent to another
    /// worker, or would not give a row the same partition again.
    pub fn exchanged(&self, routing: Routing, rows: f64) -> Option<Self> {
        let (terms, keys): (Vec<_>, _) = match &routing {
            Routing::Hash { keys, .. } => (keys.iter().collect(), keys.iter().map(Key::hashed).collect()),
            Routing::Range(orders) => (orders.iter().map(|order| &order.term).collect(), Vec::new()),
            Routing::Any | Routing::Table { .. } => Default::default(),
        };
        terms.into_iter().all(|term| term.is_portable() && !term.is_volatile()).then(|| Self {
            step: Step::read(0, self.schema.inner()),
            schema: self.schema.clone(),
            scans: Vec::new(),
            is_keyed: !matches!(routing, Routing::Any),
            exchanges: vec![Exchange { producer: Arc::new(self.clone()), routing, rows }],
            broadcasts: Vec::new(),
            keys,
            stored: Vec::new(),
            time_groups: Vec::new(),
        })
    }

    /// The same with a routing by hash. The stage that reads it chooses the number of partitions.
    pub fn hashed(&self, keys: Vec<Term>, rows: f64) -> Option<Self> {
        self.exchanged(Routing::Hash { keys, partitions: 0 }, rows)
    }

    pub fn reads_tables(&self) -> bool {
        self.exchanges.is_empty()
    }

    /// Whether an exchange has already brought together the rows that are equal in `columns`.
    pub fn is_hashed_by(&self, columns: &BTreeSet<usize>) -> bool {
        !self.reads_tables()
            && !self.keys.is_empty()
            && self.keys.iter().all(|key| !key.columns.is_disjoint(columns))
    }

    pub fn renamed(&self, schema: &DFSchemaRef) -> Self {
        Self { schema: schema.clone(), ..self.clone() }
    }

    /// Adds an operator on top. `None` if its expressions cannot be sent to another worker.
    pub fn then(&self, operation: Operation, schema: &DFSchemaRef) -> Option<Self> {
        let sources: Vec<_> = match &operation {
            Operation::Project(terms)
            | Operation::Aggregate { keys: terms, .. }
            | Operation::Merge { keys: terms, .. } => terms.iter().map(Term::as_column).collect(),
            _ => (0..self.schema.fields().len()).map(Some).collect(),
        };
        self.clone().topped(operation, vec![self.step.clone()], schema).map(|grown| grown.moved(sources))
    }

    /// Makes `operation` over `inputs` the root. `inputs` must be this fragment's steps, and the caller must update the
    /// keys.
    pub fn topped(self, operation: Operation, inputs: Vec<Step>, schema: &DFSchemaRef) -> Option<Self> {
        let is_portable = operation.terms().into_iter().all(Term::is_portable);
        is_portable.then(|| Self {
            step: Step::new(operation, inputs, schema.inner()),
            schema: schema.clone(),
            ..self
        })
    }

    /// Remaps the keys and `stored` after the columns have changed. `sources[i]` is the old column that new column `i`
    /// copies. Columns past the end of `sources` copy nothing.
    pub fn moved(self, mut sources: Vec<Option<usize>>) -> Self {
        sources.resize(self.schema.fields().len(), None);
        let stored = sources.iter().map(|&source| *self.stored.get(source?)?).collect();
        Self { keys: self.keys.iter().map(|key| key.moved(&sources)).collect(), stored, ..self }
    }

    /// Requires rows that are equal in `columns` to go to the same subtask. `None` if the fragment reads exchanges.
    pub fn grouped_by(&self, columns: &BTreeSet<usize>) -> Option<Self> {
        let keys = self.keys.iter().filter(|key| !key.columns.is_disjoint(columns)).cloned().collect();
        self.reads_tables().then(|| Self { keys, is_keyed: true, ..self.clone() })
    }

    /// Combines the inputs of both fragments, which must be of one kind, and keeps the keys that `link` pairs up. Also
    /// returns `other`'s step, with its inputs renumbered.
    pub fn beside(&self, other: &Self, link: impl Fn(&Key, &Key) -> Option<BTreeSet<usize>>) -> (Self, Step) {
        fn shift(step: &mut Step, scans: usize, broadcasts: usize) {
            match &mut step.operation {
                Operation::Read(at) => *at += scans,
                Operation::Shared(at) => *at += broadcasts,
                _ => step.inputs.iter_mut().for_each(|input| shift(input, scans, broadcasts)),
            }
        }
        let (mut both, mut step) = (self.clone(), other.step.clone());
        shift(&mut step, self.scans.len() + self.exchanges.len(), self.broadcasts.len());
        both.keys = keys::common([self, other].map(|side| (&side.keys[..], &side.scans[..])), link);
        both.time_groups
            .extend(other.time_groups.iter().map(|time_groups| time_groups.shifted(self.scans.len())));
        both.scans.extend(other.scans.iter().cloned());
        both.exchanges.extend(other.exchanges.iter().cloned());
        both.broadcasts.extend(other.broadcasts.iter().cloned());
        (both.is_keyed, both.stored) = (self.is_keyed || other.is_keyed, Vec::new());
        (both, step)
    }

    pub fn union(parts: &[&Self], schema: &DFSchemaRef) -> Self {
        let (mut all, mut steps) = (parts[0].clone(), vec![parts[0].step.clone()]);
        for part in &parts[1..] {
            let step;
            (all, step) =
                all.beside(part, |a, b| Some(&a.columns & &b.columns).filter(|both| !both.is_empty()));
            steps.push(step);
        }
        Self { step: Step::new(Operation::Union, steps, schema.inner()), schema: schema.clone(), ..all }
    }
}
