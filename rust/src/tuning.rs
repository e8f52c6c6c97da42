//! The search's constants. One set serves every task; ablations switch parts of it off.
//!
//! These were measured, and earned no place:
//!
//! - A fixed priority, `0.55·(best logit) − ln(1 + calls)`: too greedy where confidence is low
//!   without being wrong; the fitted chance broke about a tenth more seeds.
//! - A full covariance between the shared general effects: no gain, once added text had a prior.
//! - Separate effects for each stage that a pair has reached: no gain, even on the staged guard.
//! - Effects for two causes together, sampled below a node: a loss on the staged guard.
//! - Isolating every failure of a classifier: twice the calls went on isolating, and fewer routes
//!   were found.
//! - Letting variances drift back up: no gain.
//! - Wider samples as a pair resists, or in a quarter of rollouts: less gain than the bonus for
//!   untried kinds.

/// What the effect model assumes of one kind of rule. Variances are in units of the rule's spread.
#[derive(Clone, Copy, Debug)]
pub struct Priors {
    /// Prior variance within one pair: of an exact edit, a cause, a general feature, a degree, and
    /// the offset.
    pub own: [f32; 5],
    /// The same, for the part that all of a rule's seeds share.
    pub shared: [f32; 5],
    /// Variance of one observation.
    pub noise: f32,
    /// Standard deviations of Thompson noise.
    pub thompson: f32,
    /// The bonus of a general feature that a pair's trials lack, times the root of their number.
    pub curiosity: f32,
}

/// How a search for different bugs values what has not been tried.
#[derive(Clone, Copy, Debug)]
pub struct Novelty {
    /// How likely a bug is to lie in a kind of edit, in a word, and in a lesser aspect.
    pub class: [f32; 3],
    /// The same for two kinds together, and for a kind with a word.
    pub pair: [f32; 2],
    /// The same for an aspect on one seed alone, as a share of its class's.
    pub seed: f32,
    /// What a move's novelty cannot fall below.
    pub floor: f32,
    /// The logits that a move gains for each unit of the log of its novelty.
    pub weight: f32,
    /// The logits that it loses for each unit of the log of its chance of being no known cause.
    pub avoidance: f32,
    /// How much the effect model is heeded beside these.
    pub guidance: f32,
}

/// Stored state never depends on these, so they can change between releases.
#[derive(Clone, Debug)]
pub struct Tuning {
    pub graded: Priors,
    /// For a rule that only passes or fails.
    pub binary: Priors,
    /// How many of a pair's latest trials are reasoned about together, up to 16.
    pub window: f32,
    /// For a rule that has shown near misses, and for any other.
    pub novelty: [Novelty; 2],
    /// In a search for bugs, how far past its seed's logit a step must come to be built on, in units
    /// of the rule's spread.
    pub margin: f32,
    /// 1 lets the effect model guide rollouts, and 0 makes them blind.
    pub guidance: f32,
    /// 1 spends calls by the chance of a new failure, and 0 spreads them evenly.
    pub allocation: f32,
    /// A node with `n` visits may have `1 + widening * ln(1 + n / patience)` children.
    pub widening: f32,
    pub patience: f32,
    /// The weight of UCB's exploration term, in units of the rule's spread.
    pub exploration: f32,
}

impl Default for Tuning {
    fn default() -> Self {
        let binary = Novelty {
            class: [1.0, 0.5, 0.04],
            pair: [0.07, 0.015],
            seed: 0.12,
            floor: 0.001,
            weight: 1.0,
            avoidance: 2.0,
            guidance: 0.1,
        };
        Self {
            novelty: [Novelty { floor: 0.1, weight: 0.25, guidance: 1.0, ..binary }, binary],
            margin: 1.0,
            graded: Priors {
                own: [0.03, 0.2, 0.07, 0.001, 0.1],
                shared: [0.0, 0.2, 0.2, 0.005, 0.1],
                noise: 0.1,
                thompson: 0.5,
                curiosity: 0.2,
            },
            binary: Priors {
                own: [0.04, 0.15, 0.1, 0.001, 1.5],
                shared: [0.0, 0.08, 0.1, 0.005, 2.0],
                noise: 0.2,
                thompson: 0.25,
                curiosity: 0.12,
            },
            window: 16.0,
            guidance: 1.0,
            allocation: 1.0,
            widening: 3.0,
            patience: 1.0,
            exploration: 1.0,
        }
    }
}

impl Priors {
    fn constant(&mut self, name: &str) -> Option<&mut f32> {
        let (name, class) = name.split_once('.').unwrap_or((name, ""));
        match name {
            "own" => self.own.get_mut(class.parse::<usize>().ok()?),
            "shared" => self.shared.get_mut(class.parse::<usize>().ok()?),
            "curiosity" => Some(&mut self.curiosity),
            "noise" => Some(&mut self.noise),
            "thompson" => Some(&mut self.thompson),
            _ => None,
        }
    }
}

impl Novelty {
    fn constant(&mut self, name: &str) -> Option<&mut f32> {
        let (name, class) = name.split_once('.').unwrap_or((name, ""));
        match name {
            "class" => self.class.get_mut(class.parse::<usize>().ok()?),
            "pair" => self.pair.get_mut(class.parse::<usize>().ok()?),
            "seed" => Some(&mut self.seed),
            "floor" => Some(&mut self.floor),
            "weight" => Some(&mut self.weight),
            "avoidance" => Some(&mut self.avoidance),
            "guidance" => Some(&mut self.guidance),
            _ => None,
        }
    }
}

impl Tuning {
    /// Sets one constant by name, such as `widening` or `graded.own.1`. False if there is none.
    pub fn set(&mut self, name: &str, value: f32) -> bool {
        let (name, rest) = name.split_once('.').unwrap_or((name, ""));
        let constant = match name {
            "graded" => self.graded.constant(rest),
            "binary" => self.binary.constant(rest),
            "graded_novelty" => self.novelty[0].constant(rest),
            "novelty" => self.novelty[1].constant(rest),
            "margin" => Some(&mut self.margin),
            "window" => Some(&mut self.window),
            "guidance" => Some(&mut self.guidance),
            "allocation" => Some(&mut self.allocation),
            "widening" => Some(&mut self.widening),
            "patience" => Some(&mut self.patience),
            "exploration" => Some(&mut self.exploration),
            _ => None,
        };
        constant.map(|constant| *constant = value).is_some()
    }
}
