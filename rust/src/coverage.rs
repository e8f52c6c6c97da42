//! What has been tried: each aspect of an edit, on each seed, and beside each other aspect.
//!
//! An aspect that has passed is unlikely to hide a bug, so a rollout favours those that have not.

use serde::{Deserialize, Serialize};

use crate::effects::{CLASS, key};
use crate::tally::Tally;
use crate::tuning::Novelty;

/// The classes of an aspect: a kind of edit, a word or phrase, and anything less likely to matter.
pub const KIND: u64 = 5;
const WORD: u64 = 6;

pub fn is_aspect(feature: u64) -> bool {
    feature & CLASS >= KIND
}

pub fn aspects(features: &[u64]) -> impl Iterator<Item = u64> + Clone {
    features.iter().copied().filter(|&feature| is_aspect(feature))
}

/// Only pairs with a kind in them are counted: those of two words are too many to cover.
pub fn are_paired(one: u64, other: u64) -> bool {
    (one & CLASS) + (other & CLASS) <= KIND + WORD
}

fn pair(one: u64, other: u64) -> u64 {
    key(one.min(other).rotate_left(17) >> 1, one.max(other))
}

#[derive(Default, Serialize, Deserialize)]
pub struct Coverage(Tally);

impl Coverage {
    /// Counts a case as tried, or with a negative `amount` takes part of that back.
    pub fn count(&mut self, seed: u32, features: &[u64], amount: f32) {
        let mut held: Vec<u64> = aspects(features).collect();
        held.dedup();
        for (at, &aspect) in held.iter().enumerate() {
            let pairs =
                held[..at].iter().filter(|&&other| other != aspect && are_paired(aspect, other));
            let pairs = pairs.map(|&other| pair(aspect, other));
            for counted in pairs.chain([aspect, key(seed.into(), aspect)]) {
                self.0.add(counted, amount);
            }
        }
    }

    fn left(&self, counted: u64) -> f32 {
        (1.0 + self.0.get(counted)).powi(3).recip()
    }

    /// In proportion to the chance that this aspect alone breaks this seed, in a way not yet seen.
    pub fn novelty(&self, seed: u32, aspect: u64, weights: &Novelty) -> f32 {
        let here = weights.seed * self.left(key(seed.into(), aspect));
        weights.class[((aspect & CLASS) - KIND) as usize] * (self.left(aspect) + here)
    }

    /// The same, for two aspects that are paired.
    pub fn novelty_beside(&self, aspect: u64, held: u64, weights: &Novelty) -> f32 {
        let weight = weights.pair[usize::from(aspect & CLASS != held & CLASS)];
        weight * self.left(pair(aspect, held))
    }
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::xxh3_64;

    use super::*;
    use crate::tuning::Tuning;

    #[test]
    fn a_try_lowers_novelty_most_on_its_own_seed_until_it_is_taken_back() {
        let [weights, _] = Tuning::default().novelty;
        for luck in 0..200_u64 {
            let aspect = xxh3_64(&luck.to_le_bytes()) & !CLASS | (KIND + luck % 3);
            let mut coverage = Coverage::default();
            let fresh = coverage.novelty(0, aspect, &weights);
            coverage.count(0, &[aspect], 1.0);
            let [here, elsewhere] = [0, 1].map(|seed| coverage.novelty(seed, aspect, &weights));
            assert!(here < elsewhere && elsewhere < fresh);
            coverage.count(0, &[aspect], -1.0);
            assert_eq!(coverage.novelty(0, aspect, &weights), fresh);
        }
    }
}
