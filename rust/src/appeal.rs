//! What a move is worth to a search for different bugs: much if untried, little if it is known.
//!
//! The core counts how often each aspect has been tried: in all, on each seed, and beside each kind
//! of edit. A call in flight counts, and a failure takes back 85% of its count, since it clears
//! nothing. So an edit that was stacked with a known bug soon gets another turn.
//!
//! ```text
//! novelty(edit) = Σ over its aspects, and their pairs with the edits chosen so far: weight /
//!     (1 + count)³
//! value(edit)   = w · ln(floor + novelty) + 2 · ln(1 − blame) + g · effect
//! ```
//!
//! *Blame* is the chance that the edit completes a known cause, up to 0.99. The *effect* is the
//! effect model's sample. Until a rule shows near misses, novelty leads (`w` is 1 and `g` 0.1).
//! After that the effect does (`w` is 0.25 and `g` 1).
//!
//! Only a new cause or symptom earns reward: a familiar failure teaches the effect model nothing,
//! and counts against its pair. The model does not assume that added text does more, since padding
//! breaks many seeds in one way. Outside a conversation, the tree builds only on a step that came a
//! whole spread nearer to failure than its seed.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::effects::{CLASS, KIND, WORD, is_aspect, key};
use crate::rollout::Distinct;
use crate::tally::Tally;

/// How likely a bug is to lie in a kind of edit, in a word, and in a lesser aspect.
const LIKELY: [f32; 3] = [1.0, 0.5, 0.04];
/// The same for an aspect on one seed alone, as a share of its class's.
const ON_ONE_SEED: f32 = 0.12;
/// No cause is so sure that it is never put to the test again.
const MOST_BLAME: f32 = 0.99;
/// Outweighs everything else, for an aspect that a rollout has been asked to include.
const WANTED: f32 = 1000.0;

/// The weights of the formula. Ablations switch them off.
#[derive(Clone, Copy)]
pub struct Weights {
    pub novelty: f32,
    pub floor: f32,
    /// How likely a bug is to lie in two kinds together, and in a kind with a word.
    pub pair: [f32; 2],
    pub avoidance: f32,
    pub effect: f32,
}

impl Weights {
    pub const USUAL: Self =
        Self { novelty: 1.0, floor: 0.001, pair: [0.07, 0.015], avoidance: 2.0, effect: 0.1 };
    pub const AFTER_NEAR_MISSES: Self =
        Self { novelty: 0.25, floor: 0.1, effect: 1.0, ..Self::USUAL };
}

pub fn aspects(features: &[u64]) -> impl Iterator<Item = u64> {
    features.iter().copied().filter(|&feature| is_aspect(feature))
}

/// Only pairs with a kind in them are counted: those of two words are too many to cover.
fn are_paired(one: u64, other: u64) -> bool {
    (one & CLASS) + (other & CLASS) <= KIND + WORD
}

fn pair(one: u64, other: u64) -> u64 {
    key(one.min(other).rotate_left(17) >> 1, one.max(other))
}

/// What has been tried, and what is known to fail.
#[derive(Default, Serialize, Deserialize)]
pub struct Knowledge {
    tried: Tally,
    /// The aspects that each cause needs, and the chance that a case with them fails.
    causes: Vec<(Vec<u64>, f32)>,
    /// Causes by each aspect, and then by one other that they need, or by itself if there is none.
    with: FxHashMap<u64, FxHashMap<u64, Vec<u32>>>,
}

impl Knowledge {
    /// Counts a case as tried, or with a negative `amount` takes part of that back.
    pub fn count(&mut self, seed: u32, features: &[u64], amount: f32) {
        let mut held: Vec<u64> = aspects(features).collect();
        held.dedup();
        for (at, &aspect) in held.iter().enumerate() {
            let pairs =
                held[..at].iter().filter(|&&other| other != aspect && are_paired(aspect, other));
            let pairs = pairs.map(|&other| pair(aspect, other));
            for counted in pairs.chain([aspect, key(seed.into(), aspect)]) {
                self.tried.add(counted, amount);
            }
        }
    }

    fn left(&self, counted: u64) -> f32 {
        (1.0 + self.tried.get(counted)).powi(3).recip()
    }

    /// In proportion to the chance that this aspect alone breaks this seed, in a way not yet seen.
    fn novelty(&self, seed: u32, aspect: u64) -> f32 {
        let here = ON_ONE_SEED * self.left(key(seed.into(), aspect));
        LIKELY[((aspect & CLASS) - KIND) as usize] * (self.left(aspect) + here)
    }

    /// Puts these causes in place of those known so far.
    pub fn avoid(&mut self, causes: Vec<(Vec<u64>, f32)>) {
        self.with.clear();
        for (id, (needs, _)) in (0..).zip(&causes) {
            for &aspect in needs {
                // A word is in fewer causes than a kind is.
                let others = needs.iter().copied().filter(|&need| need != aspect);
                let rarest = others.max_by_key(|need| need & CLASS).unwrap_or(aspect);
                self.with.entry(aspect).or_default().entry(rarest).or_default().push(id);
            }
        }
        self.causes = causes;
    }

    /// The chance that `aspect` completes a cause, in a case that holds `held`.
    fn blame(&self, aspect: u64, held: &[u64]) -> f32 {
        let Some(with) = self.with.get(&aspect) else { return 0.0 };
        let lists = held.iter().enumerate().filter_map(|(at, other)| {
            with.get(other).filter(|_| *other != aspect && !held[..at].contains(other))
        });
        let causes = with.get(&aspect).into_iter().chain(lists).flatten();
        let completed = causes
            .map(|&id| &self.causes[id as usize])
            .filter(|(needs, _)| needs.iter().all(|need| *need == aspect || held.contains(need)));
        completed.map(|(_, chance)| chance).sum()
    }

    /// For one edit of a case: how untried it is, and the chance that it is a known cause.
    pub fn suspicion(&self, seed: u32, edit: &[u64], case: &[u64]) -> (f32, f32) {
        let novelty = aspects(edit).map(|aspect| self.novelty(seed, aspect));
        (novelty.sum(), aspects(edit).map(|aspect| self.blame(aspect, case)).sum())
    }
}

/// What is known, with the seed that it is asked about and the weights of the rule.
pub type Outlook<'a> = (&'a Knowledge, u32, Weights);

/// The novelty of each of a menu's aspects, given the moves chosen so far.
pub struct Appeal<'a> {
    known: &'a Knowledge,
    weights: Weights,
    aspects: &'a Distinct,
    held: Vec<u64>,
    wanted: &'a [u64],
    novelty: Vec<f32>,
}

impl<'a> Appeal<'a> {
    pub fn new(
        (known, seed, weights): Outlook<'a>,
        aspects: &'a Distinct,
        wanted: &'a [u64],
    ) -> Self {
        let novelty = aspects.listed.iter().map(|&aspect| known.novelty(seed, aspect)).collect();
        Self { known, weights, aspects, held: Vec::new(), wanted, novelty }
    }

    /// The case now has these features too.
    pub fn hold(&mut self, features: &[u64]) {
        let partners = [KIND, KIND + 1, KIND + 2]
            .map(|class| Vec::from_iter(aspects(features).filter(|&held| are_paired(class, held))));
        for (novelty, &aspect) in self.novelty.iter_mut().zip(&self.aspects.listed) {
            let weight = |held| self.weights.pair[usize::from(aspect & CLASS != held & CLASS)];
            let beside = |&held: &u64| weight(held) * self.known.left(pair(aspect, held));
            *novelty +=
                partners[((aspect & CLASS) - KIND) as usize].iter().map(beside).sum::<f32>();
        }
        self.held.extend(aspects(features));
        for (settled, novelty) in [(self.wanted, WANTED), (&self.held, 0.0)] {
            for at in settled.iter().filter_map(|&aspect| self.aspects.find(aspect)) {
                self.novelty[at] = novelty;
            }
        }
    }

    /// The logits that a move with these aspects gains. None if that is surely below `needed`.
    pub fn gain(&self, uses: &[u32], needed: f32) -> Option<f32> {
        let Weights { novelty: weight, floor, .. } = self.weights;
        let novelty: f32 = uses.iter().map(|&at| self.novelty[at as usize]).sum();
        if novelty >= WANTED {
            return Some(novelty);
        }
        (weight * above_ln(floor + novelty) >= needed).then(|| weight * (floor + novelty).ln())
    }

    /// The logits that it loses by its blame. This costs more to find than its gain.
    pub fn loss(&self, uses: &[u32]) -> f32 {
        let own = uses.iter().map(|&at| self.aspects.listed[at as usize]);
        let new = own.filter(|aspect| !self.held.contains(aspect) && !self.wanted.contains(aspect));
        let blame: f32 = new.map(|aspect| self.known.blame(aspect, &self.held)).sum();
        -self.weights.avoidance * (-blame.min(MOST_BLAME)).ln_1p()
    }
}

/// A little more than `value.ln()`, from its bits. Most moves are ruled out by this alone.
fn above_ln(value: f32) -> f32 {
    (value.to_bits() as f32 / (1 << 23) as f32 - 126.9) * std::f32::consts::LN_2
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::xxh3_64;

    use super::*;

    #[test]
    fn a_try_lowers_novelty_most_on_its_own_seed_until_it_is_taken_back() {
        for luck in 0..200_u64 {
            let aspect = xxh3_64(&luck.to_le_bytes()) & !CLASS | (KIND + luck % 3);
            let mut known = Knowledge::default();
            let fresh = known.novelty(0, aspect);
            known.count(0, &[aspect], 1.0);
            let [here, elsewhere] = [0, 1].map(|seed| known.novelty(seed, aspect));
            assert!(here < elsewhere && elsewhere < fresh);
            known.count(0, &[aspect], -1.0);
            assert_eq!(known.novelty(0, aspect), fresh);
        }
    }

    #[test]
    fn only_the_aspect_that_completes_a_cause_is_blamed() {
        let (mut known, [one, two, other]) =
            (Knowledge::default(), [1, 2, 3].map(|n| n << 3 | KIND));
        known.avoid(vec![(vec![one, two], 0.5)]);
        assert_eq!(known.blame(one, &[other]), 0.0);
        assert_eq!(known.blame(one, &[two]), 0.5);
        assert_eq!(known.blame(other, &[one, two]), 0.0);
    }

    #[test]
    fn the_quick_bound_is_never_below_the_logarithm() {
        for value in (-4000..4000).map(|step| 1.003_f32.powi(step)) {
            assert!((0.005..0.08).contains(&(above_ln(value) - value.ln())));
        }
    }
}
