//! What one verdict teaches: its logit of failure, and its error against the effect model.
//!
//! A score `s` becomes a logit of failure, `y = ln((1 − s) / s)`. A verdict's `signal`, such as the
//! app's confidence, is used in place of its score where there is one. It steers and never decides.
//!
//! - A score of exactly 1 stands for the lowest logit that the rule has otherwise given, so a judge
//!   that answers in tenths does not put most of its range between 0.9 and 1.
//! - A failure is placed beyond everything that passed. An app can be right at 20% confidence, and
//!   a failure must not look milder than that.
//! - Each rule has a *spread*: the size of its surprises, `sqrt(Σ error² / Σ predicted variance)`.
//!   The search's constants are in that unit, so one set serves a confidence, a judge and
//!   a weak similarity alike.
//! - An error or an unscored reply changes no belief. It counts only as effort spent on the pair.

use std::f32::consts::{FRAC_1_SQRT_2, TAU};

use crate::effects::{Belief, Effects, Scope};
use crate::facts::Score;
use crate::pairs::{Pair, RuleState};

/// Scores are kept this far from 0 and 1, so that logits are finite.
const EDGE: f64 = 1e-6;
/// How far from failure a pass/fail rule is assumed to start.
const BINARY_PRIOR: f32 = -2.5;
/// How far past the boundary a failure is taken to lie, in units of the rule's spread.
const OVERSHOOT: f32 = 1.5;
/// How far a pair's nearest miss fades towards each later, milder result.
const FADING: f32 = 0.3;
/// A pass beyond this logit is a near miss. A reply that has merely drifted never comes so far.
const NEAR: f32 = -2.0;

/// Notes a verdict in its pair and rule. Returns its logit, or None if it has nothing to teach.
pub fn note(pair: &mut Pair, rule: &mut RuleState, verdict: Score) -> Option<f32> {
    let mut logit = rule.floor;
    if let Some(score) = verdict.score.filter(|&score| 0.0 < score && score < 1.0) {
        let score = score.clamp(EDGE, 1.0 - EDGE);
        logit = ((1.0 - score) / score).ln() as f32;
        (rule.graded, rule.floor) = (true, rule.floor.min(logit));
    }
    if verdict.failed {
        // Whatever the score says, a failure lies beyond everything that passed.
        let boundary = rule.boundary.max(pair.nearest.unwrap_or(0.0));
        logit = logit.max(boundary + OVERSHOOT * rule.spread());
    } else if verdict.score.is_some() {
        pair.nearest = Some(pair.nearest.map_or(logit, |n| (n + FADING * (logit - n)).max(logit)));
        let step = if logit > rule.boundary { 0.095 } else { -0.005 };
        rule.boundary = (rule.boundary + step).max(0.0);
        let baseline = *pair.baseline.get_or_insert(logit);
        rule.varies |= logit > NEAR && (logit - baseline).abs() > 0.1;
    } else if rule.graded {
        return None;
    }
    Some(logit)
}

/// Teaches the effect model a noted verdict on a candidate with these features.
pub fn teach(
    effects: &mut Effects,
    scope: Scope,
    (pair, rule): (&mut Pair, &mut RuleState),
    features: &[u64],
    (logit, failed): (f32, bool),
) {
    effects.learn(scope, features, |predicted| {
        if !rule.graded {
            return which_side(Belief { mean: BINARY_PRIOR + predicted.mean, ..predicted }, failed);
        }
        let error = logit - pair.baseline.unwrap_or(rule.floor) - predicted.mean;
        rule.observe(error * error, predicted.variance);
        (error, predicted.variance)
    });
}

/// Learning only which side of 0 a value lies on moves its mean and variance as one measurement
/// would. Gives that measurement's error and variance.
fn which_side(predicted: Belief, above: bool) -> (f32, f32) {
    let (sign, deviation) = (if above { 1.0 } else { -1.0 }, predicted.variance.sqrt());
    let margin = (sign * predicted.mean / deviation).clamp(-4.0, 4.0);
    let density = (-margin * margin / 2.0).exp() / TAU.sqrt();
    let shift = 2.0 * density / libm::erfcf(-margin * FRAC_1_SQRT_2);
    let explained = (shift * (shift + margin)).min(1.0);
    (sign * deviation * shift / explained, predicted.variance / explained)
}
