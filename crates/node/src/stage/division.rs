//! Divides the rows of exchanges among subtasks, by their real sizes.
//!
//! Small partitions share a subtask with their neighbours. A partition that is far too large, such as that of a frequent
//! key, is split among several subtasks if the operator allows. Each of those reads the other inputs' partition whole.

use std::collections::BTreeMap;

use dorsal_exec::exchange::Sizes;

use crate::outputs::Slice;

/// The size that a subtask's input should have.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub rows: usize,
    pub bytes: usize,
}

impl Target {
    /// A subtask's hash table or sort should fit the processor's cache, and its output is buffered whole.
    pub const QUERY: Self = Self { rows: 1 << 17, bytes: 16 << 20 };
    /// Each subtask of a write makes its own files, which should not be small.
    pub const WRITE: Self = Self { rows: 1 << 20, bytes: 256 << 20 };

    /// Lowers the rows so that each thread gets a few subtasks, as long as those have `least_rows`.
    pub fn shared(self, rows: usize, threads: usize, least_rows: usize) -> Self {
        Self { rows: (rows / (threads * 4)).max(least_rows).clamp(1, self.rows), ..self }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Split {
    Never,
    /// In a sort by range, only the odd partitions, whose rows all tie.
    Ties,
    Anywhere,
}

pub(super) struct Exchanged<'a> {
    /// One for each producer.
    pub sizes: Vec<&'a Sizes>,
    pub split: Split,
    /// Whether a producer that runs again gives its rows in the same order. If not, a split falls between producers.
    pub is_ordered: bool,
}

/// What one subtask reads.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Portion {
    /// One for each input.
    pub slices: Vec<Slice>,
    pub rows: usize,
}

impl Exchanged<'_> {
    pub fn rows(&self) -> usize {
        self.sizes.iter().map(|sizes| sizes.total_rows()).sum()
    }

    /// The rows of this input that fill one subtask.
    fn full_rows(&self, target: Target) -> f64 {
        let bytes: usize = self.sizes.iter().map(|sizes| sizes.bytes).sum();
        (target.rows as f64).min(target.bytes as f64 * self.rows() as f64 / bytes.max(1) as f64).max(1.0)
    }

    /// Cuts one partition into slices of about `step` rows, and gives each with its rows.
    fn cut(&self, partition: u32, step: usize) -> Vec<(Slice, usize)> {
        let (mut slices, mut start, mut rows) = (Vec::new(), (0, 0), 0);
        let mut close = |end, rows| {
            slices.push((
                Slice { partitions: partition..partition + 1, rows: std::mem::replace(&mut start, end)..end },
                rows,
            ));
        };
        for (producer, sizes) in self.sizes.iter().enumerate() {
            let own = sizes
                .rows
                .binary_search_by_key(&partition, |&(partition, _)| partition)
                .map_or(0, |at| sizes.rows[at].1);
            let mut taken = 0;
            while self.is_ordered && rows + own - taken > step {
                taken += step - rows;
                close((producer, taken), step);
                rows = 0;
            }
            rows += own - taken;
            if rows >= step {
                close((producer + 1, 0), std::mem::take(&mut rows));
            }
        }
        if rows > 0 {
            close((usize::MAX, 0), rows);
        }
        slices
    }
}

/// For inputs whose partitions correspond. The portions are in the order of the partitions, and none is empty.
pub(super) fn together(inputs: &[Exchanged<'_>], target: Target) -> Vec<Portion> {
    let mut partitions = BTreeMap::<u32, Vec<usize>>::new();
    for (at, input) in inputs.iter().enumerate() {
        for &(partition, rows) in input.sizes.iter().flat_map(|sizes| &sizes.rows) {
            partitions.entry(partition).or_insert_with(|| vec![0; inputs.len()])[at] += rows;
        }
    }
    // A load of 1 fills a subtask.
    let full_rows: Vec<_> = inputs.iter().map(|input| input.full_rows(target)).collect();
    let loads = |rows: &[usize]| {
        rows.iter().zip(&full_rows).map(|(&rows, full)| rows as f64 / full).collect::<Vec<_>>()
    };
    let mut sums: Vec<f64> = partitions.values().map(|rows| loads(rows).iter().sum()).collect();
    sums.sort_by(f64::total_cmp);
    // Splitting copies the other inputs' work, which does not pay where all partitions are equally large.
    let usual = if inputs.len() > 1 && sums.len() > 2 { sums[sums.len() / 2].max(1.0) } else { 1.0 };

    let (mut portions, mut open) = (Vec::<Portion>::new(), None::<f64>);
    for (partition, rows) in partitions {
        let (loads, whole) = (loads(&rows), vec![Slice::whole(partition..partition + 1); inputs.len()]);
        let (load, all_rows) = (loads.iter().sum::<f64>(), rows.iter().sum::<usize>());
        let may_split = |&at: &usize| {
            inputs[at].split == Split::Anywhere || (inputs[at].split == Split::Ties && partition % 2 == 1)
        };
        let largest = (0..inputs.len()).filter(may_split).max_by(|&a, &b| loads[a].total_cmp(&loads[b]));
        if let Some(at) = largest
            && let pieces @ 2.. = (loads[at] / usual.max(load - loads[at])) as usize
        {
            for (slice, own) in inputs[at].cut(partition, rows[at].div_ceil(pieces)) {
                let mut slices = whole.clone();
                slices[at] = slice;
                portions.push(Portion { slices, rows: all_rows - rows[at] + own });
            }
            open = None;
        } else if let Some((last, so_far)) =
            portions.last_mut().zip(open.filter(|so_far| so_far + load <= 1.25))
        {
            last.slices.iter_mut().for_each(|slice| slice.partitions.end = partition + 1);
            (last.rows, open) = (last.rows + all_rows, Some(so_far + load));
        } else {
            portions.push(Portion { slices: whole, rows: all_rows });
            open = Some(load);
        }
    }
    portions
}

/// For inputs that have nothing to do with each other, as in a union. Each portion has rows of one input.
pub(super) fn apart(inputs: &[Exchanged<'_>], target: Target) -> Vec<Portion> {
    let of_input = |at: usize| {
        together(&inputs[at..=at], target).into_iter().map(move |mut portion| {
            let mut slices = vec![Slice::default(); inputs.len()];
            slices[at] = portion.slices.remove(0);
            Portion { slices, ..portion }
        })
    };
    (0..inputs.len()).flat_map(of_input).collect()
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn sizes(rows: impl IntoIterator<Item = usize>) -> Sizes {
        let rows: Vec<_> = (0..).zip(rows).filter(|&(_, rows)| rows > 0).collect();
        Sizes { bytes: rows.iter().map(|(_, rows)| rows * 8).sum(), rows }
    }

    /// Each row that the slice has, as its producer, partition and number.
    fn read(slice: &Slice, producers: &[Sizes]) -> Vec<(usize, u32, usize)> {
        let of_producer = |(at, sizes): (usize, &Sizes)| {
            let partitions = sizes.rows.iter().filter(|(partition, _)| slice.partitions.contains(partition));
            let rows =
                partitions.flat_map(|&(partition, rows)| (0..rows).map(move |row| (at, partition, row)));
            let wanted = slice.rows_of(at);
            rows.take(wanted.end).skip(wanted.start).collect::<Vec<_>>()
        };
        producers.iter().enumerate().flat_map(of_producer).collect()
    }

    #[test]
    fn every_pair_of_rows_in_a_partition_meets_once() {
        for seed in 0..300 {
            let random = &mut Rng::with_seed(seed);
            let mut side = || {
                let producer =
                    |random: &mut Rng| sizes((0..6).map(|_| random.choice([0, 0, 1, 3, 40]).unwrap()));
                (0..random.usize(..4)).map(|_| producer(random)).collect::<Vec<_>>()
            };
            let sides = [side(), side()];
            let inputs = sides.each_ref().map(|side| Exchanged {
                sizes: side.iter().collect(),
                split: random.choice([Split::Never, Split::Ties, Split::Anywhere]).unwrap(),
                is_ordered: random.bool(),
            });
            let pairs = |slices: &[Slice]| {
                let [left, right] = [0, 1].map(|at| read(&slices[at], &sides[at]));
                let pairs = left.iter().flat_map(|a| right.iter().filter(|b| a.1 == b.1).map(|b| (*a, *b)));
                (pairs.collect::<Vec<_>>(), left.len() + right.len())
            };
            let mut met = Vec::new();
            for portion in together(&inputs, Target { rows: random.usize(1..30), bytes: 1000 }) {
                let (pairs, rows) = pairs(&portion.slices);
                assert!(rows > 0 && rows == portion.rows, "{seed}");
                met.extend(pairs);
                for (slice, input) in portion.slices.iter().zip(&inputs) {
                    let is_whole = *slice == Slice::whole(slice.partitions.clone());
                    assert!(is_whole || input.split != Split::Never, "{seed}");
                    assert!(input.is_ordered || (slice.rows.start.1, slice.rows.end.1) == (0, 0), "{seed}");
                }
            }
            let mut all = pairs(&[Slice::whole(0..6), Slice::whole(0..6)]).0;
            all.sort_unstable();
            met.sort_unstable();
            assert_eq!(met, all, "{seed}");
        }
    }

    #[test]
    fn a_frequent_key_is_split_and_rare_ones_share_a_subtask() {
        let (large, small) = (sizes([40, 40, 400, 40, 40]), sizes([1; 5]));
        let rows = |split| {
            let inputs = [(&large, split), (&small, Split::Never)].map(|(sizes, split)| Exchanged {
                sizes: vec![sizes],
                split,
                is_ordered: true,
            });
            together(&inputs, Target { rows: 100, bytes: 1 << 20 })
                .iter()
                .map(|portion| portion.rows)
                .collect::<Vec<_>>()
        };
        assert_eq!(rows(Split::Anywhere), [82, 101, 101, 101, 101, 82]);
        assert_eq!(rows(Split::Never), [82, 401, 82]);
    }
}
