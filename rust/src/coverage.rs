//! What has been tried: each aspect of an edit, on each seed, and beside each other aspect.
//!
//! An aspect that has passed is unlikely to hide a bug, so a rollout favours those that have not.

use serde::{Deserialize, Serialize};

use crate::effects::{CLASS, key};
use crate::recent::Recent;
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
fn pair(one: u64, other: u64) -> Option<u64> {
    let (low, high) = (one.min(other), one.max(other));
    let counted = low != high && (low & CLASS) + (high & CLASS) <= KIND + WORD;
    counted.then(|| key(low.rotate_left(17) >> 1, high))
}

#[derive(Default, Serialize, Deserialize)]
pub struct Coverage(Recent<f32, 200_000>);

impl Coverage {
    /// Counts a case as tried, or with a negative `amount` takes part of that back.
    pub fn count(&mut self, seed: u32, features: &[u64], amount: f32) {
        let mut held: Vec<u64> = aspects(features).collect();
        held.dedup();
        for (at, &aspect) in held.iter().enumerate() {
            let pairs = held[..at].iter().filter_map(|&other| pair(aspect, other));
            for counted in pairs.chain([aspect, key(seed.into(), aspect)]) {
                let count = self.0.take(counted).unwrap_or(0.0);
                self.0.insert(counted, (count + amount).max(0.0));
            }
        }
    }

    fn left(&self, counted: u64) -> f32 {
        let cubed = |x: f32| x * (x * x);
        self.0.get(counted).map_or(1.0, |count| 1.0 / cubed(1.0 + count))
    }

    /// In proportion to the chance that this aspect alone breaks this seed, in a way not yet seen.
    pub fn novelty(&self, seed: u32, aspect: u64, weights: &Novelty) -> f32 {
        let here = weights.seed * self.left(key(seed.into(), aspect));
        weights.class[((aspect & CLASS) - KIND) as usize] * (self.left(aspect) + here)
    }

    /// The same, for two aspects together.
    pub fn novelty_beside(&self, aspect: u64, held: u64, weights: &Novelty) -> f32 {
        let weight = weights.pair[usize::from(aspect & CLASS != held & CLASS)];
        pair(aspect, held).map_or(0.0, |pair| weight * self.left(pair))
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
