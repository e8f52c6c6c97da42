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
use crate::coverage::{Coverage, KIND, are_paired, aspects};
use crate::effects::CLASS;
use crate::rollout::Distinct;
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

/// The novelty of each of a menu's aspects, given the moves chosen so far.
pub struct Appeal<'a> {
    known: Knowledge<'a>,
    aspects: &'a Distinct,
    held: Vec<u64>,
    wanted: &'a [u64],
    novelty: Vec<f32>,
}

impl<'a> Appeal<'a> {
    pub fn new(known: Knowledge<'a>, aspects: &'a Distinct, wanted: &'a [u64]) -> Self {
        let alone = |&aspect: &u64| known.coverage.novelty(known.seed, aspect, known.weights);
        let novelty = aspects.listed.iter().map(alone).collect();
        Self { known, aspects, held: Vec::new(), wanted, novelty }
    }

    /// The case now has these features too.
    pub fn hold(&mut self, features: &[u64]) {
        let Knowledge { coverage, weights, .. } = self.known;
        let partners = [KIND, KIND + 1, KIND + 2]
            .map(|class| Vec::from_iter(aspects(features).filter(|&held| are_paired(class, held))));
        for (novelty, &aspect) in self.novelty.iter_mut().zip(&self.aspects.listed) {
            let beside = |&held: &u64| coverage.novelty_beside(aspect, held, weights);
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
        let Novelty { weight, floor, .. } = *self.known.weights;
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
        let blame: f32 = new.map(|aspect| self.known.causes.blame(aspect, &self.held)).sum();
        -self.known.weights.avoidance * (-blame.min(MOST_BLAME)).ln_1p()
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
