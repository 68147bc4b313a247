//! Finds the cheapest order of inner joins, by trying every way to split every set of their inputs.

use itertools::Itertools;

use crate::estimate::{LIKELY_SHARE, Rows, Values};

/// The search takes three to the power of this many steps.
pub(super) const MOST_LEAVES: usize = 10;
/// Inputs with no key in common are joined only if the result is sure to be this small.
const MOST_CROSSED_ROWS: f64 = 10_000.0;

/// What a row costs where it is looked up, where it is in a hash table beside its partition, and where it must be sent to
/// other subtasks. A row of output costs 1.
const PROBED: f64 = 0.2;
const BUILT: f64 = 1.5;
const SENT: f64 = 6.0;

/// A bit for each input.
pub(super) type Leaves = u16;

pub(super) struct Graph {
    pub rows: Vec<Rows>,
    /// For each set of keys that must be equal, each key's input and values.
    pub classes: Vec<Vec<(usize, Values)>>,
    /// The inputs that each other condition reads.
    pub filters: Vec<Leaves>,
}

pub(super) enum Tree {
    Leaf(usize),
    Join(Box<[Tree; 2]>),
}

impl Tree {
    pub fn leaves(&self) -> Leaves {
        match self {
            Self::Leaf(at) => 1 << at,
            Self::Join(sides) => sides[0].leaves() | sides[1].leaves(),
        }
    }
}

/// The cheapest known way to join a set of inputs.
#[derive(Clone, Copy)]
struct Way {
    cost: f64,
    rows: f64,
    /// The inputs of the larger side.
    larger: Leaves,
    /// The class by which the rows are hashed, and into how many buckets.
    home: Option<(usize, u32)>,
}

impl Graph {
    /// `None` if the sizes are unknown, or the keys do not connect the inputs.
    pub fn cheapest(&self) -> Option<Tree> {
        if self.rows.iter().any(|rows| !rows.most.is_finite()) {
            return None;
        }
        let spans = self.classes.iter().map(|class| class.iter().fold(0, |all, (leaf, _)| all | 1 << leaf));
        let (spans, all): (Vec<Leaves>, Leaves) = (spans.collect(), (1 << self.rows.len()) - 1);
        let mut ways = vec![None::<Way>; usize::from(all) + 1];
        for set in 1..=all {
            let rows = self.rows_of(set);
            let parts = std::iter::successors(Some(set), |part| Some(part.checked_sub(1)? & set));
            let candidates = parts.filter_map(|larger| {
                let smaller = set ^ larger;
                let (large, small) = (ways[usize::from(larger)]?, ways[usize::from(smaller)]?);
                let is_key = |span: Leaves| span & larger != 0 && span & smaller != 0;
                if large.rows < small.rows || !(spans.iter().copied().any(is_key) || self.is_tiny(set)) {
                    return None;
                }
                let is_co_located =
                    large.home == small.home && large.home.is_some_and(|(class, _)| is_key(spans[class]));
                let own = rows + large.rows * PROBED + small.rows * if is_co_located { BUILT } else { SENT };
                Some(Way { cost: large.cost + small.cost + own, rows, larger, home: large.home })
            });
            ways[usize::from(set)] = match set.is_power_of_two() {
                true => {
                    Some(Way { cost: 0.0, rows, larger: set, home: self.home(set.trailing_zeros() as usize) })
                }
                false => candidates.min_by(|a, b| a.cost.total_cmp(&b.cost)),
            };
        }
        tree(all, &ways)
    }

    fn members(&self, set: Leaves) -> impl Iterator<Item = usize> + Clone {
        (0..self.rows.len()).filter(move |leaf| set & 1 << leaf != 0)
    }

    fn is_tiny(&self, set: Leaves) -> bool {
        self.members(set).map(|leaf| self.rows[leaf].most).product::<f64>() <= MOST_CROSSED_ROWS
    }

    fn key(&self, class: usize, leaf: usize) -> Option<Values> {
        self.classes[class].iter().find(|(own, _)| *own == leaf).map(|(_, values)| *values)
    }

    fn home(&self, leaf: usize) -> Option<(usize, u32)> {
        (0..self.classes.len()).find_map(|class| Some((class, self.key(class, leaf)?.buckets?)))
    }

    /// Adds the inputs from the largest down. Each meets those before it among the keys that they share.
    fn rows_of(&self, set: Leaves) -> f64 {
        let filters = self.filters.iter().filter(|&&read| read & !set == 0 && !set.is_power_of_two());
        let (mut rows, mut earlier) = (LIKELY_SHARE.powi(filters.count() as i32), Vec::new());
        for leaf in self.members(set).sorted_by(|&a, &b| self.rows[b].most.total_cmp(&self.rows[a].most)) {
            let shared = (0..self.classes.len()).filter_map(|class| {
                let (own, other) =
                    (self.key(class, leaf)?, earlier.iter().find_map(|&other| self.key(class, other))?);
                let domain =
                    self.classes[class].iter().map(|(_, values)| values.domain).fold(own.domain, f64::min);
                Some([Values { domain, ..own }, other])
            });
            rows *= self.rows[leaf].likely / Values::shared_domain(shared);
            earlier.push(leaf);
        }
        rows.max(1.0)
    }
}

fn tree(set: Leaves, ways: &[Option<Way>]) -> Option<Tree> {
    let larger = ways[usize::from(set)]?.larger;
    Some(match set.is_power_of_two() {
        true => Tree::Leaf(set.trailing_zeros() as usize),
        false => Tree::Join(Box::new([tree(larger, ways)?, tree(set ^ larger, ways)?])),
    })
}
