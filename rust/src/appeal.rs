//! What a move is worth to a search for different bugs: much if untried, little if it is known.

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
    features: &'a [u64],
    held: Vec<u64>,
    wanted: &'a [u64],
    novelty: Vec<f32>,
    blame: Vec<f32>,
}

impl<'a> Appeal<'a> {
    pub fn new(known: Knowledge<'a>, features: &'a [u64], wanted: &'a [u64]) -> Self {
        let alone = |&feature: &u64| match is_aspect(feature) {
            true => known.coverage.novelty(known.seed, feature, known.weights),
            false => 0.0,
        };
        let (novelty, blame) = (features.iter().map(alone).collect(), vec![0.0; features.len()]);
        Self { known, features, held: Vec::new(), wanted, novelty, blame }
    }

    /// The case now has these features too.
    pub fn hold(&mut self, features: impl Iterator<Item = u64>) {
        let Knowledge { coverage, causes, weights, .. } = self.known;
        let earlier = self.held.len();
        self.held.extend(features.filter(|&feature| is_aspect(feature)));
        for (at, &aspect) in self.features.iter().enumerate().filter(|&(_, &f)| is_aspect(f)) {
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

    /// In logits, for a move with these of the features.
    pub fn of(&self, uses: &[u32]) -> f32 {
        let total = |values: &[f32]| uses.iter().map(|&at| values[at as usize]).sum::<f32>();
        let (weights, blame) = (self.known.weights, total(&self.blame));
        let novelty = total(&self.novelty);
        let gain = if novelty < WANTED {
            weights.weight * (weights.floor + novelty).ln()
        } else {
            novelty
        };
        gain + weights.avoidance * (-blame.min(MOST_BLAME)).ln_1p()
    }
}
