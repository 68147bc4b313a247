//! Whatever its encoding, a vector behaves as the list of its rows.

use std::collections::BTreeSet;
use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array, StringArray};
use fastrand::Rng;

use super::*;

type Rows = Vec<Option<String>>;

fn listed(values: &ArrayRef) -> Rows {
    values.as_string::<i32>().iter().map(|value| value.map(String::from)).collect()
}

fn rows(vector: &Vector) -> Rows {
    listed(&vector.flat().unwrap())
}

fn sample(random: &mut Rng, length: usize) -> (Rows, Vector) {
    let (distinct, run) = (random.choice([1, 3, 3, 9000]).unwrap(), random.choice([1, 1, 150]).unwrap());
    let runs = std::iter::repeat_with(|| {
        let value = Some(random.u32(..distinct)).filter(|&value| value != 1).map(|value| value.to_string());
        repeat_n(value, random.usize(1..=run))
    });
    let list: Rows = runs.flatten().take(length).collect();
    let vector = Vector::encode(Arc::new(StringArray::from(list.clone()))).unwrap();
    (list, vector)
}

#[test]
fn slices_filters_takes_and_concatenations_keep_the_rows() {
    let mut encodings = BTreeSet::new();
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let length = random.usize(1..700);
        let ((list, vector), (more, other)) = (sample(random, length), sample(random, 300));
        encodings.insert(format!("{:?}", std::mem::discriminant(vector.index())));
        assert_eq!(rows(&vector), list, "{seed}");
        let valid = vector.validity().map_or(vec![true; length], |valid| valid.iter().collect());
        assert!(valid.into_iter().eq(list.iter().map(Option::is_some)), "{seed}");

        let start = random.usize(..length);
        let range = start..random.usize(start + 1..=length);
        let (list, chunk) =
            (&list[range.clone()], Chunk { columns: vec![vector], rows: length }.slice(range));
        assert_eq!(rows(&chunk.columns[0]), list, "{seed}");

        let mask: Vec<_> = list.iter().map(|_| random.u8(..9) == 0).collect();
        let kept: Rows =
            list.iter().zip(&mask).filter(|(_, keeps)| **keeps).map(|(row, _)| row.clone()).collect();
        let column = &chunk.columns[0];
        let is_zero = |value: &Option<String>| value.as_deref() == Some("0");
        let zeros = listed(column.values()).iter().map(is_zero).collect();
        let expected = list.iter().zip(&mask).map(|(value, &keeps)| keeps && is_zero(value));
        assert!(column.index().narrow(zeros, &mask.clone().into()).iter().eq(expected), "{seed}");
        assert_eq!(rows(&chunk.filter(&mask.into()).unwrap().columns[0]), kept, "{seed}");

        let positions: Vec<_> = (0..99).map(|_| random.u32(..list.len() as u32)).collect();
        let taken: Rows = positions.iter().map(|&at| list[at as usize].clone()).collect();
        assert_eq!(rows(&chunk.take(&positions.into()).unwrap().columns[0]), taken, "{seed}");

        let both = Vector::concat(&[&chunk.columns[0], &other], other.data_type()).unwrap();
        assert_eq!(rows(&both), [list, &more].concat(), "{seed}");
    }
    assert_eq!(encodings.len(), 3);
}

#[test]
fn stretches_ascend_and_cover_the_rows_after_a_slice_and_a_filter() {
    for seed in 0..100 {
        let random = &mut Rng::with_seed(seed);
        let period = random.i64(100..400);
        let times = Int64Array::from_iter_values((0..1000).map(|row| row % period));
        let start = random.usize(..900);
        let chunk = Chunk { columns: vec![Vector::encode(Arc::new(times)).unwrap()], rows: 1000 };
        let sliced = chunk.slice(start..random.usize(start + 1..=1000));
        let mask: Vec<_> = (0..sliced.rows).map(|_| random.u8(..9) == 0).collect();
        for Chunk { columns, rows } in [sliced.filter(&mask.into()).unwrap(), sliced, chunk] {
            let (ends, times) = (columns[0].stretches().unwrap(), ordinals(columns[0].values()).unwrap());
            assert_eq!(ends.last().map_or(0, |&end| end as usize), rows, "{seed}");
            assert!(run_ranges(ends).all(|rows| !rows.is_empty() && times[rows].is_sorted()), "{seed}");
        }
    }
    let noise = Int64Array::from_iter_values((0..1000).map(|row| row * 37 % 101));
    assert_eq!(Vector::encode(Arc::new(noise)).unwrap().stretches(), None);
}

#[test]
fn repeated_texts_of_any_length_come_out_whole() {
    for bytes in 0..=18 {
        let long = "é".repeat(bytes / 2) + &"x".repeat(bytes % 2);
        let texts = [Some(long), None, Some(String::new()), Some("a\0".into())];
        let list: Rows = (0..999).map(|row| texts[row * row / 7 % 4].clone()).collect();
        let vector = Vector::encode(Arc::new(StringArray::from(list.clone()))).unwrap();
        assert!(matches!(vector.index(), Index::Codes(_)));
        assert_eq!(rows(&vector), list, "{bytes}");
    }
}

#[test]
fn short_texts_have_the_same_number_only_if_they_are_equal() {
    let texts: Vec<_> = (0..=17).flat_map(|bytes| ["\0", "a", "a"].map(|one| one.repeat(bytes))).collect();
    for count in 1..=texts.len() {
        let numbers: Vec<_> = text_numbers(&StringArray::from(texts.clone()).slice(0, count)).collect();
        let alone = StringArray::from(vec![texts[count - 1].clone()]);
        let last = text_numbers(&alone).next().unwrap();
        assert_eq!(last == LONG_TEXT, alone.value(0).len() >= 16);
        for (text, number) in texts.iter().zip(numbers).filter(|(text, _)| text.len() < 16) {
            assert_eq!(number == last, text == alone.value(0), "{text:?}");
        }
    }
}

#[test]
fn a_joint_has_every_rows_combination_and_uses_no_other() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let ((left, one), (right, other)) = (sample(random, 900), sample(random, 900));
        let joint = Joint::of(&[one, other], 900).unwrap();
        let spread = |at: usize| rows(&Vector::new(joint.values[at].clone(), joint.index.clone()));
        assert_eq!([spread(0), spread(1)], [left.clone(), right.clone()], "{seed}");
        let used = joint.used().unwrap().0;
        let used: BTreeSet<_> = listed(&used[0]).into_iter().zip(listed(&used[1])).collect();
        assert_eq!(used, left.into_iter().zip(right).collect(), "{seed}");
    }
}

#[test]
fn floats_keep_their_order_and_the_zeros_tie() {
    let floats =
        Float64Array::from(vec![f64::NEG_INFINITY, -1.5, -0.0, 0.0, 1e-300, f64::INFINITY, f64::NAN]);
    let ascents: Vec<_> =
        ordinals(&floats).unwrap().windows(2).map(|pair| pair[0].cmp(&pair[1]) as i8).collect();
    assert_eq!(ascents, [-1, -1, 0, -1, -1, -1]);
}
