//! The combinations of values that several vectors have.

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;

use crate::{Index, Result, Vector};

/// Several vectors over the same rows, under one shared index. An expression of these vectors can be evaluated once for
/// each combination of values, and the index then maps the results to the rows.
#[derive(Debug)]
pub struct Joint {
    pub index: Index,
    /// For each vector, its value in each combination.
    pub values: Vec<ArrayRef>,
    pub combinations: usize,
}

/// How vectors are combined.
enum Way<'a> {
    Flat,
    Constant,
    /// All that vary have the index of this one.
    Alike(&'a Vector),
    Runs,
    Product(usize),
}

impl<'a> Way<'a> {
    fn of(vectors: &'a [Vector], rows: usize) -> Self {
        let varying: Vec<_> = vectors.iter().filter(|vector| !vector.is_constant()).collect();
        let product = varying.iter().try_fold(1_usize, |all, vector| all.checked_mul(vector.values.len()));
        let has = |kind: fn(&Index) -> bool| varying.iter().any(|vector| kind(&vector.index));
        match varying[..] {
            _ if rows == 0 || has(|index| *index == Index::Flat) => Self::Flat,
            [] => Self::Constant,
            [first, ..] if varying.iter().all(|other| are_alike(first, other)) => Self::Alike(first),
            _ if !has(|index| matches!(index, Index::Codes(_))) => Self::Runs,
            _ => product.filter(|&product| product <= rows / 4).map_or(Self::Flat, Self::Product),
        }
    }
}

impl Joint {
    /// Combines the vectors. The result is flat unless there are far fewer combinations than rows.
    pub fn of(vectors: &[Vector], rows: usize) -> Result<Self> {
        match Way::of(vectors, rows) {
            Way::Flat => Self::flat(vectors, rows),
            Way::Constant => Self::shared(vectors, Index::Runs(vec![rows as u32].into()), 1),
            Way::Alike(first) => Self::shared(vectors, first.index.clone(), first.values.len()),
            Way::Runs => Self::common_runs(vectors),
            Way::Product(combinations) => Self::product(vectors, rows, combinations),
        }
    }

    /// Whether [`Self::of`] would keep an encoding.
    pub fn is_short(vectors: &[Vector], rows: usize) -> bool {
        !matches!(Way::of(vectors, rows), Way::Flat)
    }

    pub fn flat(vectors: &[Vector], rows: usize) -> Result<Self> {
        let values = vectors.iter().map(Vector::flat).collect::<Result<_>>()?;
        Ok(Self { index: Index::Flat, values, combinations: rows })
    }

    /// Returns the values without the combinations that no row uses. If any were dropped, also returns the former
    /// positions of the remaining combinations.
    pub fn used(&self) -> Result<(Vec<ArrayRef>, Option<UInt32Array>)> {
        let Index::Codes(codes) = &self.index else { return Ok((self.values.clone(), None)) };
        let mut is_used = vec![false; self.combinations];
        for some in codes.chunks(self.combinations.max(256)) {
            some.iter().for_each(|&code| is_used[code as usize] = true);
            if !is_used.contains(&false) {
                return Ok((self.values.clone(), None));
            }
        }
        let used =
            UInt32Array::from_iter_values((0..is_used.len() as u32).filter(|&at| is_used[at as usize]));
        let values = self.values.iter().map(|values| take(values, &used, None)).collect::<Result<_>>()?;
        Ok((values, Some(used)))
    }

    fn shared(vectors: &[Vector], index: Index, combinations: usize) -> Result<Self> {
        let values = vectors.iter().map(|vector| match vector.values.len() == combinations {
            true => Ok(vector.values.clone()),
            false => Vector::constant(vector.values.clone(), combinations).flat(),
        });
        Ok(Self { values: values.collect::<Result<_>>()?, index, combinations })
    }

    fn common_runs(vectors: &[Vector]) -> Result<Self> {
        let mut all = Vec::new();
        for vector in vectors {
            if let Index::Runs(ends) = &vector.index {
                all.extend_from_slice(ends);
            }
        }
        all.sort();
        all.dedup();
        let lasts = UInt32Array::from_iter_values(all.iter().map(|end| end - 1));
        let values = vectors.iter().map(|vector| vector.take(&lasts)?.flat()).collect::<Result<_>>()?;
        Ok(Self { combinations: all.len(), index: Index::Runs(all.into()), values })
    }

    /// Numbers the combinations in mixed radix, with one digit for each vector.
    fn product(vectors: &[Vector], rows: usize, combinations: usize) -> Result<Self> {
        let (mut codes, mut values, mut unit) = (vec![0; rows], Vec::new(), 1);
        for vector in vectors {
            let base = vector.values.len() as u32;
            match &vector.index {
                _ if base == 1 => {}
                Index::Codes(digits) => {
                    codes.iter_mut().zip(digits.iter()).for_each(|(code, digit)| *code += digit * unit);
                }
                runs => {
                    let digits = runs.spread((0..base).map(|digit| digit * unit).collect());
                    codes.iter_mut().zip(digits).for_each(|(code, digit)| *code += digit);
                }
            }
            let digits =
                UInt32Array::from_iter_values((0..combinations as u32).map(|code| code / unit % base));
            values.push(take(&vector.values, &digits, None)?);
            unit *= base;
        }
        Ok(Self { index: Index::Codes(codes.into()), values, combinations })
    }
}

fn are_alike(one: &Vector, other: &Vector) -> bool {
    match (&one.index, &other.index) {
        (Index::Codes(a), Index::Codes(b)) => a.ptr_eq(b) && one.values.len() == other.values.len(),
        (a, b) => a == b,
    }
}
