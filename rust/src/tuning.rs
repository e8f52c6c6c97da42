//! The search's constants. One set serves every task; ablations switch parts of it off.

/// Stored state never depends on these, so they can change between releases.
#[derive(Clone, Debug)]
pub struct Tuning {
    /// Prior variance of each class of feature within one pair, in units of the rule's spread.
    pub local: [f32; 3],
    /// The same, for the part that all of a rule's seeds share.
    pub shared: [f32; 3],
    /// Variance of one graded observation.
    pub noise: f32,
    /// Standard deviations of Thompson noise.
    pub thompson: f32,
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
        Self {
            local: [0.03, 0.35, 0.05],
            shared: [0.0, 0.15, 0.1],
            noise: 0.1,
            thompson: 0.7,
            guidance: 1.0,
            allocation: 1.0,
            widening: 3.0,
            patience: 1.0,
            exploration: 1.0,
        }
    }
}

impl Tuning {
    /// Sets one constant by name, such as `thompson` or `local.1`. False if there is none.
    pub fn set(&mut self, name: &str, value: f32) -> bool {
        let (name, class) = name.split_once('.').unwrap_or((name, ""));
        let class = class.parse::<usize>().unwrap_or(usize::MAX);
        let constant = match name {
            "local" => self.local.get_mut(class),
            "shared" => self.shared.get_mut(class),
            "noise" => Some(&mut self.noise),
            "thompson" => Some(&mut self.thompson),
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
