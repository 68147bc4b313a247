//! Orders the segments of an as-of join in time, so that it need not hold them all at once.

use itertools::Itertools;

use crate::Piece;

#[derive(Clone)]
pub(super) struct Eras {
    /// For each side, its scan and the position in its table of its time.
    pub times: [(usize, usize); 2],
    pub forward: bool,
}

impl Eras {
    pub fn shifted(&self, scans: usize) -> Self {
        Self { times: self.times.map(|(scan, column)| (scan + scans, column)), ..*self }
    }

    /// Segments whose times overlap share an era. One with only NULL matches nothing, and stays in the first.
    pub fn assign(&self, pieces: &mut [Piece]) {
        let spans = pieces.iter().enumerate().filter_map(|(at, piece)| {
            let &(_, column) = self.times.iter().find(|&&(scan, _)| scan == piece.scan)?;
            Some((piece.segment.columns.get(column)?.range.clone()?, at))
        });
        let (mut eras, mut count, mut end) = (Vec::new(), 0, None);
        for ((least, greatest), at) in spans.sorted() {
            count += u32::from(end.as_ref().is_some_and(|end| *end < least));
            end = end.max(Some(greatest));
            eras.push((at, count));
        }
        for (at, era) in eras {
            pieces[at].era = if self.forward { count - era } else { era };
        }
    }
}
