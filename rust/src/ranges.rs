//! The range of a number in which samples fail most, and how sure its ends are.
//!
//! Every cut between two neighbouring values explains the results alike, so an end's prior is that
//! of the whole gap. A wide gap therefore costs less than a narrow one, and so does a gap that
//! holds a limit named by a rule, or that runs to the end of the values.

use crate::ledger::{Column, Rows};
use crate::odds::Counts;

/// An end's prior: that there is none, that it is a named limit, and that it is anywhere else.
const OPEN: f64 = 0.3;
const NAMED: f64 = 0.25;
const ANYWHERE: f64 = 0.45;
/// No more cuts than this are tried for each end, so that fitting stays quick on a large ledger.
const MOST_CUTS: usize = 48;
/// An end is in doubt between these quantiles of its posterior.
const DOUBT: f64 = 0.15;

/// The distinct values of some samples, in order. Gap `g` lies just below value `g`.
pub struct Line<'a> {
    column: &'a Column,
    values: Vec<f64>,
    /// The counts below each gap.
    below: Vec<Counts>,
}

impl<'a> Line<'a> {
    pub fn new(column: &'a Column, numbers: &[f64], rows: &Rows, failing: &Rows) -> Self {
        let given = rows.ones().filter(|&row| !numbers[row].is_nan());
        let mut samples: Vec<_> = given.map(|row| (numbers[row], failing.contains(row))).collect();
        samples.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let (mut values, mut below, mut sum) = (Vec::new(), vec![(0, 0)], (0, 0));
        for same in samples.chunk_by(|a, b| a.0 == b.0) {
            sum.0 += same.iter().filter(|sample| sample.1).count() as u32;
            sum.1 += same.len() as u32;
            values.push(same[0].0);
            below.push(sum);
        }
        Self { column, values, below }
    }

    fn counts(&self, from: usize, to: usize) -> Counts {
        (self.below[to].0 - self.below[from].0, self.below[to].1 - self.below[from].1)
    }

    /// The values on either side of a gap, or the column's own ends.
    fn sides(&self, gap: usize) -> (f64, f64) {
        let Column { low, high, step, .. } = *self.column;
        let before = if gap == 0 { low - step } else { self.values[gap - 1] };
        (before, self.values.get(gap).copied().unwrap_or(high + step))
    }

    /// The prior of a gap's cuts: at its end of the line, at a named limit, and elsewhere in it.
    fn masses(&self, gap: usize) -> [f64; 3] {
        let Column { low, high, step, ref edges, .. } = *self.column;
        let (before, after) = self.sides(gap);
        let place = |value: f64| {
            let (steps, all) = ((value - low) / step + 1.0, (high - low) / step + 2.0);
            let steps = steps.clamp(0.0, all);
            0.7 * steps / all + 0.3 * steps.ln_1p() / all.ln_1p()
        };
        let named = edges.iter().filter(|&&edge| before <= edge && edge <= after).count();
        [
            if gap == 0 || gap == self.values.len() { OPEN } else { 0.0 },
            NAMED * named as f64 / edges.len().max(1) as f64,
            ANYWHERE * (place(after) - place(before)).max(1e-4),
        ]
    }

    fn gap_cost(&self, gap: usize) -> f64 {
        let is_given = self.column.is_length && gap == self.values.len();
        if is_given { 0.0 } else { -self.masses(gap).iter().sum::<f64>().ln() }
    }

    fn gaps_of(&self, low: f64, high: f64) -> (usize, usize) {
        (self.values.partition_point(|&v| v < low), self.values.partition_point(|&v| v <= high))
    }

    pub fn cost(&self, low: f64, high: f64) -> f64 {
        let (from, to) = self.gaps_of(low, high);
        self.column.cost + self.gap_cost(from) + self.gap_cost(to)
    }

    /// Where to end a range whose last value is `inner`. A sharp end is about to be bisected, and
    /// goes no further unless the prior says where. Any other lies half way into its gap.
    fn end(&self, gap: usize, inner: f64, outwards: f64, is_sharp: bool) -> f64 {
        let ([open, named, anywhere], (before, after)) = (self.masses(gap), self.sides(gap));
        if open > anywhere || (self.column.is_length && outwards > 0.0) {
            return outwards * f64::INFINITY;
        }
        if self.column.is_length {
            return ((before + after) / 2.0).floor() + 1.0;
        }
        // Each limit is listed with its neighbours.
        let edges = self.column.edges.iter().copied();
        let within: Vec<f64> = edges.filter(|&edge| before <= edge && edge <= after).collect();
        let limit = within.get(within.len() / 2).filter(|&&edge| before < edge && edge < after);
        let is_named = named > anywhere && !within.contains(&inner);
        let steps = ((after - before) / self.column.step / 2.0 - 0.01).floor();
        let beyond =
            if is_sharp || within.contains(&inner) { 0.0 } else { steps * self.column.step };
        limit.copied().filter(|_| is_named).unwrap_or(round(inner + outwards * beyond, beyond))
    }

    /// The ends, counts and cost of the range with the highest `evidence` less its cost.
    pub fn best(&self, evidence: impl Fn(Counts) -> f64) -> Option<(f64, f64, Counts, f64)> {
        let last = self.values.len();
        let fails = |at: usize| self.counts(at, at + 1).0 > 0;
        let cuts = |gaps: Vec<usize>, edge: usize| -> Vec<(usize, f64)> {
            let some = gaps.iter().step_by(gaps.len() / MOST_CUTS + 1).chain([&edge]);
            some.map(|&gap| (gap, self.gap_cost(gap))).collect()
        };
        let starts = cuts((1..last).filter(|&gap| fails(gap)).collect(), 0);
        let bounded = (1..last).filter(|&gap| fails(gap - 1) && !self.column.is_length);
        let stops = cuts(bounded.collect(), last);
        let mut best = (f64::NEG_INFINITY, 0, 0, 0.0);
        for &(from, first) in &starts {
            for &(to, second) in stops.iter().filter(|stop| stop.0 > from) {
                let score = evidence(self.counts(from, to)) - first - second;
                if score > best.0 && (from, to) != (0, last) {
                    best = (score, from, to, first + second);
                }
            }
        }
        let (_, from, to, cost) = Some(best).filter(|best| best.0.is_finite())?;
        let (low, high) = (self.values[from], self.values[to - 1]);
        let is_sharp = self.counts(from, to).0 == self.counts(from, to).1;
        let ends = (self.end(from, low, -1.0, is_sharp), self.end(to, high, 1.0, is_sharp));
        Some((ends.0, ends.1, self.counts(from, to), self.column.cost + cost))
    }

    /// For each end of a range, the two values between which it very likely lies. That of a
    /// range that `is_sharp` lies between its last failure and the next value.
    pub fn doubts(
        &self,
        low: f64,
        high: f64,
        is_sharp: bool,
        evidence: impl Fn(Counts) -> f64,
    ) -> [(f64, f64); 2] {
        let (from, to) = self.gaps_of(low, high);
        if is_sharp {
            return [self.sides(from), self.sides(to)];
        }
        let between = |gaps: std::ops::Range<usize>, counts: &dyn Fn(usize) -> Counts| {
            let scores = gaps.clone().map(|gap| evidence(counts(gap)) - self.gap_cost(gap));
            let scores: Vec<f64> = scores.collect();
            let top = scores.iter().copied().fold(f64::MIN, f64::max);
            let total: f64 = scores.iter().map(|score| (score - top).exp()).sum();
            let quantile = |share: f64| {
                let mut sum = 0.0;
                let reached = scores.iter().position(|score| {
                    sum += (score - top).exp();
                    sum >= share * total
                });
                gaps.start + reached.unwrap_or(0)
            };
            (self.sides(quantile(DOUBT)).0, self.sides(quantile(1.0 - DOUBT)).1)
        };
        [
            between(0..to, &|gap| self.counts(gap, to)),
            between(from + 1..self.values.len() + 1, &|gap| self.counts(from, gap)),
        ]
    }
}

/// The roundest number that is nearer to `number` than half of `slack`.
fn round(number: f64, slack: f64) -> f64 {
    if slack <= 0.0 {
        return number;
    }
    let power = (slack / 2.0).log10().floor().clamp(-6.0, 15.0) as i32;
    let power = if number.fract() == 0.0 { power.max(0) } else { power };
    (number * 10_f64.powi(-power)).round() / 10_f64.powi(-power)
}
