//! The chance that the next call on an unbroken pair breaks it, learned for each rule as it goes.
//!
//! How much a near miss says differs between rules: a lot for a calibrated confidence, nothing for
//! a noisy score. So the weights are fitted, by an online Bayesian logistic regression.
//!
//! ```text
//! logit(chance) = w · (1, nearest miss, unchanged seed's logit, ln(1 + calls), ln(seed's
//!     length), ln(1 + failures))
//! ```
//!
//! The weight on calls is held at −0.5 or below, so a pair that cannot break does not keep the
//! budget. A heap ranks each rule's pairs, and is rebuilt each time that the rule's evidence has
//! grown by an eighth. Rules compete by their best pair's chance plus one standard deviation, so a
//! rule that has hardly been tried gets its turn.
//!
//! A call is wasted if one in flight breaks its pair first. So each of those takes
//! `−ln(1 − chance) + 0.2` from the pair's logit. The 0.2 is for a result that the next call cannot
//! learn from.

use serde::{Deserialize, Serialize};

const TERMS: usize = 6;

/// Those of the formula, in its order.
pub type Terms = [f32; TERMS];

const PRIOR_MEAN: Terms = [-1.0, 0.3, 0.0, -0.8, 0.0, -0.5];
const PRIOR_VARIANCE: Terms = [2.0, 0.1, 0.03, 0.1, 0.5, 0.1];
const CALLS: usize = 3;
/// Whatever is learned, calls in vain count against a pair, so that none holds the budget for ever.
const LEAST_FATIGUE: f32 = -0.5;

#[derive(Serialize, Deserialize)]
pub struct Hazard {
    mean: Terms,
    covariance: [Terms; TERMS],
    /// The weights that pairs are ranked by. They change only when all pairs are ranked again.
    published: Terms,
}

fn dot(a: &Terms, b: &Terms) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl Default for Hazard {
    fn default() -> Self {
        let row = |i| std::array::from_fn(|j| if i == j { PRIOR_VARIANCE[i] } else { 0.0 });
        Self { mean: PRIOR_MEAN, covariance: std::array::from_fn(row), published: PRIOR_MEAN }
    }
}

impl Hazard {
    /// The logit of the chance, under the published weights.
    pub fn rank(&self, terms: &Terms) -> f32 {
        dot(&self.published, terms)
    }

    /// The logit of the chance under all that is known, one standard deviation to the good.
    pub fn hope(&self, terms: &Terms) -> f32 {
        let variance = dot(&self.covariance.map(|row| dot(&row, terms)), terms);
        dot(&self.weights(), terms) + variance.max(0.0).sqrt()
    }

    pub fn publish(&mut self) {
        self.published = self.weights();
    }

    fn weights(&self) -> Terms {
        let mut weights = self.mean;
        weights[CALLS] = weights[CALLS].min(LEAST_FATIGUE);
        weights
    }

    /// An extended Kalman step.
    pub fn learn(&mut self, terms: &Terms, broke: bool) {
        let reach = self.covariance.map(|row| dot(&row, terms));
        let variance = dot(&reach, terms).max(0.0);
        let (error, slope) = logistic_surprise(dot(&self.mean, terms), variance, broke);
        let damping = 1.0 + slope * variance;
        for (i, row) in self.covariance.iter_mut().enumerate() {
            self.mean[i] += reach[i] * error / damping;
            for (cell, other) in row.iter_mut().zip(reach) {
                *cell -= reach[i] * other * slope / damping;
            }
        }
    }
}

/// For a Gaussian belief about a logit: the outcome less its chance, and the curve's slope there.
fn logistic_surprise(mean: f32, variance: f32, happened: bool) -> (f32, f32) {
    let tempered = mean / (1.0 + std::f32::consts::FRAC_PI_8 * variance).sqrt();
    let chance = 1.0 / (1.0 + (-tempered).exp());
    (f32::from(happened) - chance, chance * (1.0 - chance))
}
