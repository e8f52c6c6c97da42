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
//! After that the effect does (`w` is 0.25 and `g` 1). `rust/src/tuning.rs` has the weights.
//!
//! Only a new cause or symptom earns reward: a familiar failure teaches the effect model nothing,
//! and counts against its pair. The model does not assume that added text does more, since padding
//! breaks many seeds in one way. Outside a conversation, the tree builds only on a step that came a
//! whole spread nearer to failure than its seed.

use crate::causes::Causes;
use crate::coverage::{Coverage, aspects, is_aspect};
use crate::tuning::Novelty;

/// No cause is so sure that it is never put to the test again.
const MOST_BLAME: f32 = 0.99;
/// Outweighs everything else, for an aspect that a rollout has been asked to include.
const WANTED: f32 = 1000.0;

#[derive(Clone, Copy)]
pub struct Knowledge<'a> {
    pub coverage: &'a Coverage,
    pub causes: &'a Causes,
    pub weights: &'a Novelty,
    pub seed: u32,
}

impl Knowledge<'_> {
    /// How much of a failure each of its edits is likely to be to blame for.
    pub fn suspicion(&self, edit: &[u64], case: &[u64]) -> (f32, f32) {
        let novelty = |aspect| self.coverage.novelty(self.seed, aspect, self.weights);
        let blame = |aspect| self.causes.blame(aspect, case);
        (aspects(edit).map(novelty).sum(), aspects(edit).map(blame).sum())
    }
}

/// The novelty and blame of each of a menu's features, given the moves chosen so far.
pub struct Appeal<'a> {
    known: Knowledge<'a>,
    /// Those of the features that are aspects, each with its place among them all.
    aspects: Vec<(usize, u64)>,
    held: Vec<u64>,
    wanted: &'a [u64],
    novelty: Vec<f32>,
    blame: Vec<f32>,
}

impl<'a> Appeal<'a> {
    pub fn new(known: Knowledge<'a>, features: &[u64], wanted: &'a [u64]) -> Self {
        let aspects: Vec<_> =
            features.iter().copied().enumerate().filter(|&(_, f)| is_aspect(f)).collect();
        let (mut novelty, blame) = (vec![0.0; features.len()], vec![0.0; features.len()]);
        for &(at, aspect) in &aspects {
            novelty[at] = known.coverage.novelty(known.seed, aspect, known.weights);
        }
        Self { known, aspects, held: Vec::new(), wanted, novelty, blame }
    }

    /// The case now has these features too.
    pub fn hold(&mut self, features: impl Iterator<Item = u64>) {
        let Knowledge { coverage, causes, weights, .. } = self.known;
        let earlier = self.held.len();
        self.held.extend(features.filter(|&feature| is_aspect(feature)));
        for &(at, aspect) in &self.aspects {
            if self.held.contains(&aspect) {
                (self.novelty[at], self.blame[at]) = (0.0, 0.0);
            } else if self.wanted.contains(&aspect) {
                (self.novelty[at], self.blame[at]) = (WANTED, 0.0);
            } else {
                let beside = |&held: &u64| coverage.novelty_beside(aspect, held, weights);
                self.novelty[at] += self.held[earlier..].iter().map(beside).sum::<f32>();
                self.blame[at] = causes.blame(aspect, &self.held);
            }
        }
    }

    /// In logits, for a move with these of the features. None if it is surely below `needed`.
    pub fn of(&self, uses: &[u32], needed: f32) -> Option<f32> {
        let total = |values: &[f32]| uses.iter().map(|&at| values[at as usize]).sum::<f32>();
        let (weights, novelty) = (self.known.weights, total(&self.novelty));
        let gain = if novelty >= WANTED {
            novelty
        } else if weights.weight * above_ln(weights.floor + novelty) < needed {
            return None;
        } else {
            weights.weight * (weights.floor + novelty).ln()
        };
        Some(gain + weights.avoidance * (-total(&self.blame).min(MOST_BLAME)).ln_1p())
    }
}

/// A little more than `value.ln()`, from its bits. Most moves are ruled out by this alone.
fn above_ln(value: f32) -> f32 {
    (value.to_bits() as f32 / (1 << 23) as f32 - 126.9) * std::f32::consts::LN_2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_bound_is_never_below_the_logarithm() {
        for value in (-4000..4000).map(|step| 1.003_f32.powi(step)) {
            assert!((0.005..0.08).contains(&(above_ln(value) - value.ln())));
        }
    }
}
