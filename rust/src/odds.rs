//! The evidence that some samples fail more often than the rest, passes included.
//!
//! It is the log of a Bayes factor: the results under one rate inside and one outside, over the
//! results under a single rate. Inside, a cause either fails nearly always, or at any rate.

/// The Beta prior of an app's background rate: about 4%, and very possibly none at all.
const BACKGROUND: (f64, f64) = (0.3, 8.0);
/// The Beta prior of a rate that is all but 1.
const SURE: (f64, f64) = (20.0, 0.2);

/// Failures, and samples.
pub type Counts = (u32, u32);

/// The log chance of one sequence of results under a Beta prior, by table.
struct Marginal([Vec<f64>; 3]);

impl Marginal {
    fn new((a, b): (f64, f64), most: usize) -> Self {
        Self([a, b, a + b].map(|start| {
            let sums = (0..most).scan(0.0, |sum, at| {
                *sum += (start + at as f64).ln();
                Some(*sum)
            });
            std::iter::once(0.0).chain(sums).collect()
        }))
    }

    fn of(&self, (failed, tried): Counts) -> f64 {
        let [failures, passes, all] = &self.0;
        failures[failed as usize] + passes[(tried - failed) as usize] - all[tried as usize]
    }
}

pub struct Odds {
    background: Marginal,
    sure: Marginal,
    soft: Marginal,
}

impl Odds {
    /// For up to `most` samples.
    pub fn new(most: usize) -> Self {
        let [background, sure, soft] =
            [BACKGROUND, SURE, (1.0, 1.0)].map(|p| Marginal::new(p, most));
        Self { background, sure, soft }
    }

    /// `sure` is the share of this app's causes that are expected to fail always.
    pub fn of(&self, inside: Counts, all: Counts, sure: f64) -> f64 {
        let outside = (all.0 - inside.0, all.1.saturating_sub(inside.1).max(all.0 - inside.0));
        let rest = (f64::from(outside.0) + BACKGROUND.0) / (f64::from(outside.1) + BACKGROUND.1);
        if f64::from(inside.0) <= rest * f64::from(inside.1) {
            return f64::NEG_INFINITY;
        }
        let soft = self.soft.of(inside);
        let lead = self.sure.of(inside) - soft;
        let mixed = 1.0 - sure + if lead > -12.0 { sure * lead.exp() } else { 0.0 };
        soft + mixed.ln() + self.background.of(outside) - self.background.of(all)
    }
}
