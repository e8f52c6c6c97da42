//! The results so far, as columns of bits: which samples have each atom.
//!
//! An *atom* is anything that is true of a sample or is not: an aspect of one of its edits, a
//! fact's value, a rule that it put in play, a way in which it failed. Numbers have a column of
//! their own. What each stands for is known only in Python.

use fixedbitset::FixedBitSet;

pub type Rows = FixedBitSet;

/// One test in a cause. A cause is a list of them, all of which must hold.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum Term {
    /// It has one of these atoms, which are in order.
    AnyOf(Vec<u32>),
    /// A column's number is within both ends, either of which may be infinite.
    Range(u32, f64, f64),
}

#[derive(Clone, Copy)]
pub struct Atom {
    /// Minus the log of its prior chance of being in a cause. Infinite if it cannot be.
    pub cost: f64,
    /// Atoms of one family can stand in for one another, each further one at the cost `beside`.
    pub family: u32,
    pub beside: f64,
    /// Two atoms that each always fail are two causes, unless they are also of one kin, and the way
    /// in which they fail is telling. Those of kin 0 need not be.
    pub kin: u32,
}

pub struct Column {
    pub cost: f64,
    pub low: f64,
    pub high: f64,
    pub step: f64,
    /// The limits that rules name, where a range is likelier to end.
    pub edges: Vec<f64>,
    /// It is a text's length, which has no upper end and goes with no other term.
    pub is_length: bool,
}

/// Each atom with the number of the edit that brings it, from 1, or else 0, or `COUNTED`.
pub type Sample = Vec<(u32, u8)>;
/// Marks an atom that a sample is counted under, but that its failure does not suggest as a term.
pub const COUNTED: u8 = u8::MAX;

#[derive(Default)]
pub struct Ledger {
    pub(crate) atoms: Vec<Atom>,
    pub(crate) columns: Vec<Column>,
    pub(crate) samples: Vec<Sample>,
    /// By column and then by row. NaN where the fact is left out.
    pub(crate) numbers: Vec<Vec<f64>>,
    holders: Vec<Rows>,
}

impl Ledger {
    pub fn new(columns: Vec<Column>) -> Self {
        Self { numbers: vec![Vec::new(); columns.len()], columns, ..Self::default() }
    }

    pub fn add_atom(&mut self, atom: Atom) -> u32 {
        self.atoms.push(atom);
        self.holders.push(Rows::new());
        self.atoms.len() as u32 - 1
    }

    pub fn push(&mut self, sample: Sample, numbers: &[f64]) {
        for &(atom, _) in &sample {
            self.holders[atom as usize].grow_and_insert(self.samples.len());
        }
        for (at, column) in self.numbers.iter_mut().enumerate() {
            column.push(numbers.get(at).copied().unwrap_or(f64::NAN));
        }
        self.samples.push(sample);
    }

    pub(crate) fn holders(&self, atom: u32) -> &Rows {
        &self.holders[atom as usize]
    }

    pub fn any_of(&self, atoms: &[u32]) -> Rows {
        let mut rows = Rows::with_capacity(self.samples.len());
        atoms.iter().for_each(|&atom| rows.union_with(self.holders(atom)));
        rows
    }

    /// Those of `rows` that have the cause.
    pub fn within(&self, rows: &Rows, cause: &[Term]) -> Rows {
        let mut rows = rows.clone();
        for term in cause {
            match *term {
                Term::AnyOf(ref atoms) => rows.intersect_with(&self.any_of(atoms)),
                Term::Range(column, low, high) => {
                    let numbers = &self.numbers[column as usize];
                    for row in rows.clone().ones() {
                        rows.set(row, (low..=high).contains(&numbers[row]));
                    }
                }
            }
        }
        rows
    }

    /// The failures and the samples that have `cause`, and none of the `others`.
    pub fn count(&self, cause: &[Term], failing: &[u32], others: &[Vec<Term>]) -> (u32, u32) {
        let mut rows = Rows::with_capacity(self.samples.len());
        rows.insert_range(..);
        rows = self.within(&rows, cause);
        for other in others {
            rows.difference_with(&self.within(&rows, other));
        }
        (rows.intersection_count(&self.any_of(failing)) as u32, rows.count_ones(..) as u32)
    }
}
