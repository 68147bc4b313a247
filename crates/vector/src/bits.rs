//! Turns a test of each value into a bitmap, and counts a bitmap's bits.

use arrow::buffer::BooleanBuffer;

/// The results go into bytes first, which lets the compiler test several values in one instruction.
#[inline]
pub fn bits_where<T: Copy>(values: &[T], holds: impl Fn(T) -> bool) -> BooleanBuffer {
    /// A product with this has the lowest bit of each of eight bytes in its highest byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let word = |values: &[T; 64]| {
        let mut bytes = [0; 64];
        bytes.iter_mut().zip(values).for_each(|(byte, &value)| *byte = u8::from(holds(value)));
        let eights = bytes.as_chunks().0;
        u64::from_le_bytes(std::array::from_fn(|at| {
            (u64::from_le_bytes(eights[at]).wrapping_mul(GATHER) >> 56) as u8
        }))
    };
    let (whole, rest) = values.as_chunks();
    let last = rest.iter().rfold(0, |word, &value| word << 1 | u64::from(holds(value)));
    let words: Vec<_> = whole.iter().map(word).chain([last]).collect();
    BooleanBuffer::new(words.into(), 0, values.len())
}

/// The number of set bits before each of `ends`, which must ascend. One pass is far quicker than a slice for each.
pub(crate) fn ones_before(bits: &BooleanBuffer, ends: &[u32]) -> Vec<u32> {
    let words: Vec<_> = bits.bit_chunks().iter_padded().chain([0]).collect();
    let (mut counted, mut ones) = (0, 0);
    let before = |&end: &u32| {
        let word = end as usize / 64;
        ones += words[std::mem::replace(&mut counted, word)..word]
            .iter()
            .map(|word| word.count_ones())
            .sum::<u32>();
        ones + (words[word] & ((1 << (end % 64)) - 1)).count_ones()
    };
    ends.iter().map(before).collect()
}
