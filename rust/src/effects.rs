//! The effect model: how much each feature of an edit moves a rule towards failure.
//!
//! Each edit names a few features: the exact edit, its *cause* (the word that it damages, or the
//! phrase that it adds), general ones, such as its kind and how rare the word is among the seeds,
//! and a *degree*, which counts once for about every two words that it adds, up to six times. The
//! model is linear:
//!
//! ```text
//! y = y(unchanged seed) + Σ over features ( shared[rule, feature] + own[pair, feature] ) +
//!     noise
//! ```
//!
//! Every candidate also has an *offset* feature, for how far its pair lies from failure whatever
//! the edits. Each weight is a Gaussian belief. Every rule's verdict on a reply teaches that rule,
//! whichever one was aimed at.
//!
//! Own effects. One result says only what its four edits did together, and the next may show which
//! of them it was. So a pair's last 16 trials are kept whole, and its own effects are their exact
//! posterior: a Gaussian process whose covariance `K[i, j]` adds up the variances of the features
//! that trials `i` and `j` share. An older trial is folded into a separate belief for each feature.
//! An exact edit keeps none: it would learn next to nothing, and a rollout would look up hundreds.
//!
//! Shared effects learn only from what the pair's earlier trials do not predict, so that one seed
//! cannot teach the others the same thing twice. With `K = L·Lᵀ`, the last row of `L⁻¹` gives that
//! part of the result, and of each feature's count `c`. For an error `e` of total variance `V`, a
//! Kalman step then gives `m += c·v·e/V` and `v *= 1 − c²·v/V`.
//!
//! Pass or fail alone says only which side of 0 `y` lies on. It enters as the Gaussian measurement
//! that would move the mean and variance of `y` as much (probit moment matching).
//!
//! Features are hashed. Memory is bounded by forgetting: a belief once about a million others have
//! been written since it was, and a pair's kept trials once 14,000 to 28,000 other pairs have been
//! taught since it was. Shared effects stay.

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::covariance::{Factor, Row, TRIALS, dot};

/// The low bits of a feature hold its class, which picks its priors.
pub const CLASS: u64 = 7;
const EXACT: u64 = 0;
const CAUSE: u64 = 1;
const GENERAL: u64 = 2;
const DEGREE: u64 = 3;
/// The feature that every trial has: how far from failure its pair lies, whatever the edits.
const OFFSET: u64 = 4;
/// The classes of an aspect: a kind of edit, a word or phrase, and anything less likely to matter.
pub const KIND: u64 = 5;
pub const WORD: u64 = 6;

/// What the effect model assumes of one kind of rule. Variances are in units of the rule's spread.
pub struct Priors {
    /// Prior variance within one pair: of an exact edit, a cause, a general feature, a degree, and
    /// the offset.
    own: [f32; 5],
    /// The same, for the part that all of a rule's seeds share.
    shared: [f32; 5],
    /// Variance of one observation.
    noise: f32,
    /// Standard deviations of Thompson noise.
    pub thompson: f32,
    /// The bonus of a general feature that a pair's trials lack, times the root of their number.
    curiosity: f32,
}

pub const GRADED: Priors = Priors {
    own: [0.03, 0.2, 0.07, 0.001, 0.1],
    shared: [0.0, 0.2, 0.2, 0.005, 0.1],
    noise: 0.1,
    thompson: 0.5,
    curiosity: 0.2,
};
/// For a rule that only passes or fails.
pub const BINARY: Priors = Priors {
    own: [0.04, 0.15, 0.1, 0.001, 1.5],
    shared: [0.0, 0.08, 0.1, 0.005, 2.0],
    noise: 0.2,
    thompson: 0.25,
    curiosity: 0.12,
};

pub fn is_aspect(feature: u64) -> bool {
    feature & CLASS >= KIND
}

/// Hashes one edit's features, which are separated by the byte 0x1f.
///
/// The first is the exact edit, and the second its cause. A later one that starts with `+` is a
/// degree: it is repeated for each unit of something that tends to make an edit stronger. One that
/// starts with the byte 1, 2 or 3 is an aspect of that class, and no part of this model.
pub fn features(names: &[u8]) -> impl Iterator<Item = u64> {
    let mut start = 0;
    let ends = memchr::memchr_iter(0x1f, names).chain([names.len()]);
    ends.enumerate().map(move |(place, end)| {
        let name = &names[std::mem::replace(&mut start, end + 1)..end];
        let class = match name.first() {
            _ if place < 2 => place as u64,
            Some(b'+') => DEGREE,
            Some(&mark @ 1..=3) => KIND + u64::from(mark) - 1,
            _ => GENERAL,
        };
        xxh3_64(name) & !CLASS | class
    })
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Belief {
    pub mean: f32,
    pub variance: f32,
}

impl Belief {
    /// A Kalman step, for an effect that counted `count` times in an error of variance `total`.
    fn updated(self, count: f32, error: f32, total: f32) -> Self {
        let gain = count * self.variance / total;
        Self { mean: self.mean + gain * error, variance: self.variance * (1.0 - gain * count) }
    }
}

/// Whose effects are meant.
#[derive(Clone, Copy)]
pub struct Scope {
    pub rule: u32,
    pub pair: u32,
    pub priors: &'static Priors,
    pub spread: f32,
}

impl Scope {
    fn shared(&self, feature: u64) -> u64 {
        key(u64::from(self.rule) << 32 | 1 << 63, feature)
    }

    fn own(&self, feature: u64) -> u64 {
        key(u64::from(self.pair), feature)
    }
}

pub fn key(owner: u64, feature: u64) -> u64 {
    feature ^ (owner + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// A candidate's features, and its measured effect with the variance of that measurement.
#[derive(Serialize, Deserialize)]
struct Trial {
    features: Box<[u64]>,
    effect: f32,
    noise: f32,
}

/// One feature across a pair's trials.
struct Column {
    feature: u64,
    own: Belief,
    counts: Row,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Effects {
    beliefs: Recent<Belief, 900_000>,
    trials: Recent<Vec<Trial>, 14_000>,
}

impl Effects {
    /// A feature's effect for one owner, whose `priors` are by class.
    fn belief(&self, key: u64, feature: u64, priors: &[f32; 5]) -> Belief {
        let known = if feature & CLASS == EXACT { None } else { self.beliefs.get(key) };
        let variance = priors[(feature & CLASS).min(OFFSET) as usize];
        known.copied().unwrap_or(Belief { mean: 0.0, variance })
    }

    fn shared(&self, scope: &Scope, feature: u64) -> Belief {
        self.belief(scope.shared(feature), feature, &scope.priors.shared)
    }

    fn own(&self, scope: &Scope, feature: u64) -> Belief {
        self.belief(scope.own(feature), feature, &scope.priors.own)
    }

    /// The distinct features of `trials`, and the place of each among them.
    fn columns(&self, scope: &Scope, trials: &[Trial]) -> (Vec<Column>, FxHashMap<u64, usize>) {
        let uses = trials.iter().map(|trial| trial.features.len()).sum::<usize>();
        let mut places = FxHashMap::with_capacity_and_hasher(uses / 2, FxBuildHasher);
        let mut columns = Vec::with_capacity(uses / 2);
        for (at, trial) in trials.iter().enumerate() {
            for &feature in trial.features.iter().chain(&[OFFSET]) {
                let place = *places.entry(feature).or_insert_with(|| {
                    let own = self.own(scope, feature);
                    columns.push(Column { feature, own, counts: [0.0; TRIALS] });
                    columns.len() - 1
                });
                columns[place].counts[at] += 1.0;
            }
        }
        (columns, places)
    }

    /// One Thompson sample, as a function of the feature. `deviate` draws a normal deviate.
    ///
    /// The pair's own parts are drawn apart, and then moved by what the draw fails to explain of
    /// its trials (Matheron's rule).
    pub fn sample(&self, scope: Scope, mut deviate: impl FnMut() -> f32) -> impl FnMut(u64) -> f32 {
        let trials = self.trials.get(scope.pair.into()).map_or(&[][..], Vec::as_slice);
        let mut gaps = [0.0; TRIALS];
        for (gap, trial) in gaps.iter_mut().zip(trials) {
            *gap = trial.effect + trial.noise.sqrt() * deviate();
        }
        let mut draw = move |feature, own: Belief| {
            let shared = self.shared(&scope, feature);
            shared.mean + own.mean + (shared.variance + own.variance).sqrt() * deviate()
        };
        let (columns, places) = self.columns(&scope, trials);
        let mut tried = Vec::from_iter(columns.iter().map(|c| draw(c.feature, c.own)));
        for (column, effect) in columns.iter().zip(&tried) {
            (0..TRIALS).for_each(|at| gaps[at] -= column.counts[at] * effect);
        }
        let weights = factor(trials, &columns).solve(&gaps);
        for (column, effect) in columns.iter().zip(&mut tried) {
            *effect += column.own.variance * dot(&column.counts, &weights);
        }
        let bonus = scope.priors.curiosity * scope.spread * (trials.len() as f32).sqrt();
        move |feature| match places.get(&feature) {
            Some(&place) => tried[place],
            None if feature & CLASS == GENERAL => bonus + draw(feature, self.own(&scope, feature)),
            None => draw(feature, self.own(&scope, feature)),
        }
    }

    /// Whether one of a pair's latest trials had just these causes, which are sorted.
    pub fn has_tried(&self, pair: u32, causes: &[u64]) -> bool {
        let same = |trial: &Trial| trial.features.iter().filter(|&f| f & CLASS == CAUSE).eq(causes);
        self.trials.get(pair.into()).is_some_and(|trials| trials.iter().any(same))
    }

    /// Learns from one candidate. `measure` is given the predicted effect, noise included, and
    /// returns the error of that prediction with the error's variance, which may be larger.
    pub fn learn(
        &mut self,
        scope: Scope,
        features: &[u64],
        measure: impl FnOnce(Belief) -> (f32, f32),
    ) {
        let mut trials = self.trials.take(scope.pair.into()).unwrap_or_default();
        if trials.len() == TRIALS {
            self.fold(&scope, trials.remove(0));
        }
        trials.push(Trial { features: features.into(), effect: 0.0, noise: scope.priors.noise });

        // Only what the pair's earlier trials do not predict is news to the other seeds.
        let (columns, _) = self.columns(&scope, &trials);
        let (weights, mut variance) = factor(&trials, &columns).innovation();
        let mut mean = -trials.iter().zip(weights).map(|(t, w)| w * t.effect).sum::<f32>();
        let mut parts = Vec::with_capacity(columns.len());
        for Column { feature, own, counts } in columns {
            let (shared, count) = (self.shared(&scope, feature), dot(&counts, &weights));
            mean += count * (shared.mean + own.mean);
            variance += count * count * shared.variance;
            parts.extend((shared.variance > 0.0).then_some((feature, shared, count)));
        }

        let (error, total) = measure(Belief { mean, variance });
        for (feature, shared, count) in parts {
            self.beliefs.insert(scope.shared(feature), shared.updated(count, error, total));
        }
        let latest = trials.last_mut().expect("just added");
        (latest.effect, latest.noise) = (mean + error, latest.noise + (total - variance));
        self.trials.insert(scope.pair.into(), trials);
    }

    /// Keeps what a trial says of each of the pair's own effects, taken one by one.
    fn fold(&mut self, scope: &Scope, trial: Trial) {
        let (mut error, mut total) = (trial.effect, trial.noise);
        let (columns, _) = self.columns(scope, &[trial]);
        for &Column { feature, own, counts } in &columns {
            error -= counts[0] * (self.shared(scope, feature).mean + own.mean);
            total += counts[0] * counts[0] * own.variance;
        }
        let lasting = columns.iter().filter(|column| column.feature & CLASS != EXACT);
        for &Column { feature, own, counts } in lasting {
            self.beliefs.insert(scope.own(feature), own.updated(counts[0], error, total));
        }
    }
}

/// The covariance that the pair's own effects give its trials.
fn factor(trials: &[Trial], columns: &[Column]) -> Factor {
    let noises: Vec<f32> = trials.iter().map(|trial| trial.noise).collect();
    Factor::new(&noises, columns.iter().map(|column| (column.own.variance, &column.counts)))
}

/// A map that forgets what has not been written for longest. It holds two generations of `SIZE`
/// entries, and when the young one fills, the old one goes.
#[derive(Default, Serialize, Deserialize)]
struct Recent<V, const SIZE: usize> {
    young: FxHashMap<u64, V>,
    old: FxHashMap<u64, V>,
}

impl<V, const SIZE: usize> Recent<V, SIZE> {
    fn get(&self, key: u64) -> Option<&V> {
        self.young.get(&key).or_else(|| self.old.get(&key))
    }

    fn take(&mut self, key: u64) -> Option<V> {
        self.young.remove(&key).or_else(|| self.old.remove(&key))
    }

    fn insert(&mut self, key: u64, value: V) {
        if self.young.len() >= SIZE {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(key, value);
    }
}
