//! The effect model: how much each feature of an edit moves a rule towards failure.
//!
//! A candidate's logit of failure is its seed's, plus the effects of its features. Each effect has
//! a part that all of the rule's seeds share and a part for this seed, and each part is a Gaussian
//! belief. Means are in logits. Variances are relative, so updates do not depend on a rule's scale.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::tuning::Tuning;

/// Beliefs in one generation. When it fills, the one before it is forgotten.
const GENERATION: usize = 900_000;

/// Hashes one edit's features, which are separated by the byte 0x1f.
///
/// The low two bits hold the class: 0 the exact edit, 1 its cause, 2 any other.
pub fn features(names: &[u8]) -> impl Iterator<Item = u64> {
    names
        .split(|&byte| byte == 0x1f)
        .enumerate()
        .map(|(place, name)| xxh3_64(name) & !3 | place.min(2) as u64)
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Belief {
    pub mean: f32,
    pub variance: f32,
}

/// Whose effects are meant.
#[derive(Clone, Copy)]
pub struct Scope {
    pub rule: u32,
    pub pair: u32,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Effects {
    young: FxHashMap<u64, Belief>,
    old: FxHashMap<u64, Belief>,
}

fn parts(scope: Scope, feature: u64, tuning: &Tuning) -> impl Iterator<Item = (u64, f32)> {
    let class = (feature & 3).min(2) as usize;
    let key = |owner: u64| feature ^ (owner + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    [
        (key(u64::from(scope.rule) << 32 | 1 << 63), tuning.shared[class]),
        (key(u64::from(scope.pair)), tuning.local[class]),
    ]
    .into_iter()
    .filter(|&(_, prior)| prior > 0.0)
}

impl Effects {
    fn get(&self, key: u64, prior: f32) -> Belief {
        let known = self.young.get(&key).or_else(|| self.old.get(&key));
        known.copied().unwrap_or(Belief { mean: 0.0, variance: prior })
    }

    /// The summed effect of `features`.
    pub fn predict(&self, scope: Scope, features: &[u64], tuning: &Tuning) -> Belief {
        let mut sum = Belief { mean: 0.0, variance: 0.0 };
        for run in features.chunk_by(|a, b| a == b) {
            let count = run.len() as f32;
            for (key, prior) in parts(scope, run[0], tuning) {
                let belief = self.get(key, prior);
                sum.mean += count * belief.mean;
                sum.variance += count * count * belief.variance;
            }
        }
        sum
    }

    /// A diagonal Kalman update. `error` is observed less predicted, and `total` its variance.
    /// `features` is sorted, and may repeat.
    pub fn learn(
        &mut self,
        scope: Scope,
        features: &[u64],
        error: f32,
        total: f32,
        tuning: &Tuning,
    ) {
        for run in features.chunk_by(|a, b| a == b) {
            let count = run.len() as f32;
            for (key, prior) in parts(scope, run[0], tuning) {
                let mut belief = self.get(key, prior);
                let gain = count * belief.variance / total;
                belief.mean += gain * error;
                belief.variance *= 1.0 - gain * count;
                if self.young.len() >= GENERATION {
                    self.old = std::mem::take(&mut self.young);
                }
                self.young.insert(key, belief);
            }
        }
    }
}
