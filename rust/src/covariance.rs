//! The covariance of one pair's recent trials, and solving against it.

/// The most trials that are reasoned about together.
pub const TRIALS: usize = 16;

/// A number for each trial.
pub type Row = [f32; TRIALS];

pub fn dot(a: &Row, b: &Row) -> f32 {
    let mut lanes = [0.0; 4];
    for (a, b) in a.chunks_exact(4).zip(b.chunks_exact(4)) {
        (0..4).for_each(|lane| lanes[lane] += a[lane] * b[lane]);
    }
    lanes.iter().sum()
}

/// The lower Cholesky factor of a covariance between `size` trials.
pub struct Factor {
    lower: [Row; TRIALS],
    size: usize,
}

impl Factor {
    /// Each trial has its own `noise`. Each of `effects` is a variance, and its count in each trial.
    pub fn new<'a>(noise: &[f32], effects: impl Iterator<Item = (f32, &'a Row)>) -> Self {
        let mut covariance = [[0.0; TRIALS]; TRIALS];
        for (variance, counts) in effects {
            // Most effects are in a trial or two. Finding those by a mask saves a branch for each.
            let mut within = (0..TRIALS).fold(0, |bits, i| bits | u32::from(counts[i] != 0.0) << i);
            while within != 0 {
                let i = within.trailing_zeros() as usize;
                let scale = variance * counts[i];
                (0..TRIALS).for_each(|j| covariance[i][j] += scale * counts[j]);
                within &= within - 1;
            }
        }
        let mut lower = [[0.0; TRIALS]; TRIALS];
        for (i, &noise) in noise.iter().enumerate() {
            for j in 0..i {
                lower[i][j] = (covariance[i][j] - dot(&lower[i], &lower[j])) / lower[j][j];
            }
            let unexplained = covariance[i][i] - dot(&lower[i], &lower[i]);
            lower[i][i] = (unexplained.max(0.0) + noise).sqrt();
        }
        Self { lower, size: noise.len() }
    }

    /// The covariance's inverse, times `values`.
    pub fn solve(&self, values: &Row) -> Row {
        let mut solved = [0.0; TRIALS];
        for (i, row) in self.lower[..self.size].iter().enumerate() {
            solved[i] = (values[i] - dot(row, &solved)) / row[i];
        }
        self.solve_upper(solved)
    }

    /// The weights that take from the last trial what the others predict of it, and the variance
    /// of what is left.
    pub fn innovation(&self) -> (Row, f32) {
        let (last, mut unit) = (self.size - 1, [0.0; TRIALS]);
        unit[last] = self.lower[last][last];
        (self.solve_upper(unit), unit[last].powi(2))
    }

    fn solve_upper(&self, mut values: Row) -> Row {
        for (i, row) in self.lower[..self.size].iter().enumerate().rev() {
            values[i] /= row[i];
            (0..i).for_each(|j| values[j] -= row[j] * values[i]);
        }
        values
    }
}
