//! The known causes of failure, as sets of hashed aspects, and the passing cases that limit them.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::coverage::aspects;
use crate::effects::CLASS;
use crate::facts::Told;

/// How many results are kept, as evidence and for a later release to learn from again.
const RESULTS_KEPT: usize = 20_000;
/// How many of an aspect's latest results are looked through, and how many passes are enough.
const LOOKED_AT: usize = 512;
const PASSES_GIVEN: usize = 64;

/// Each cause has the chance that it is a true one.
#[derive(Default, Serialize, Deserialize)]
pub struct Causes {
    causes: Vec<(Vec<u64>, f32)>,
    /// By each aspect, and then by one other that the cause needs, or by itself if there is none.
    with: FxHashMap<u64, FxHashMap<u64, Vec<u32>>>,
    /// Passes that held a cause, since these were set.
    pub doubts: u32,
}

impl Causes {
    pub fn add(&mut self, needs: Vec<u64>, chance: f32) {
        let id = self.causes.len() as u32;
        for &aspect in &needs {
            // A word is in fewer causes than a kind is.
            let others = needs.iter().copied().filter(|&need| need != aspect);
            let rarest = others.max_by_key(|need| need & CLASS).unwrap_or(aspect);
            self.with.entry(aspect).or_default().entry(rarest).or_default().push(id);
        }
        self.causes.push((needs, chance));
    }

    /// The chance that `aspect` completes a cause, in a case that holds `held`.
    pub fn blame(&self, aspect: u64, held: &[u64]) -> f32 {
        let Some(with) = self.with.get(&aspect) else { return 0.0 };
        let lists = held.iter().enumerate().filter_map(|(at, other)| {
            with.get(other).filter(|_| *other != aspect && !held[..at].contains(other))
        });
        let causes = with.get(&aspect).into_iter().chain(lists).flatten();
        let completed = causes
            .map(|&id| &self.causes[id as usize])
            .filter(|(needs, _)| needs.iter().all(|need| *need == aspect || held.contains(need)));
        completed.map(|(_, chance)| chance).sum()
    }

    pub fn note_pass(&mut self, features: &[u64]) {
        self.doubts +=
            u32::from(aspects(features).any(|aspect| self.blame(aspect, features) > 0.0));
    }
}

/// The latest results, oldest first, with an index by aspect.
#[derive(Default)]
pub struct Results {
    pub told: VecDeque<Told>,
    dropped: u32,
    with: FxHashMap<u64, VecDeque<u32>>,
}

impl Results {
    pub fn of(told: VecDeque<Told>) -> Self {
        let mut results = Self::default();
        told.into_iter().for_each(|each| results.push(each));
        results
    }

    pub fn push(&mut self, told: Told) {
        if self.told.len() == RESULTS_KEPT {
            let oldest = self.told.pop_front().expect("it is full");
            for aspect in aspects(&oldest.features) {
                let Some(numbers) = self.with.get_mut(&aspect) else { continue };
                numbers.drain(..usize::from(numbers.front() == Some(&self.dropped)));
                if numbers.is_empty() {
                    self.with.remove(&aspect);
                }
            }
            self.dropped = self.dropped.wrapping_add(1);
        }
        let number = self.dropped.wrapping_add(self.told.len() as u32);
        for aspect in aspects(&told.features) {
            let numbers = self.with.entry(aspect).or_default();
            if numbers.back() != Some(&number) {
                numbers.drain(..usize::from(numbers.len() == LOOKED_AT));
                numbers.push_back(number);
            }
        }
        self.told.push_back(told);
    }

    /// The seed of each case that held all of `needs` and passed `rule`, latest first.
    pub fn passes(&self, rule: u32, needs: &[u64]) -> Vec<u32> {
        let lists = needs.iter().map(|need| self.with.get(need));
        let Some(Some(shortest)) = lists.min_by_key(|list| list.map(VecDeque::len)) else {
            return Vec::new();
        };
        (shortest.iter().rev())
            .map(|number| &self.told[number.wrapping_sub(self.dropped) as usize])
            .filter(|told| told.scores.iter().any(|score| score.rule == rule && !score.failed))
            .filter(|told| needs.iter().all(|need| told.features.binary_search(need).is_ok()))
            .map(|told| told.seed)
            .take(PASSES_GIVEN)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::xxh3_64;

    use super::*;
    use crate::coverage::KIND;
    use crate::lesson::Score;

    fn aspect(number: u64) -> u64 {
        number << 3 | KIND
    }

    #[test]
    fn only_the_aspect_that_completes_a_cause_is_blamed() {
        let mut causes = Causes::default();
        causes.add(vec![aspect(1), aspect(2)], 0.5);
        assert_eq!(causes.blame(aspect(1), &[aspect(3)]), 0.0);
        assert_eq!(causes.blame(aspect(1), &[aspect(2)]), 0.5);
        assert_eq!(causes.blame(aspect(3), &[aspect(1), aspect(2)]), 0.0);
    }

    #[test]
    fn the_index_agrees_with_a_scan_after_old_results_are_dropped() {
        let mut results = Results::default();
        for seed in 0..RESULTS_KEPT as u32 + 5_000 {
            let luck = xxh3_64(&seed.to_le_bytes());
            let features = vec![aspect(luck % 100), aspect(100 + (luck >> 16) % 3)];
            let scores = vec![Score { rule: 0, score: None, failed: luck >> 63 == 1 }];
            results.push(Told { seed, features, scores });
        }
        for number in 0..100 {
            let needs = [aspect(number), aspect(100 + number % 3)];
            let passed = |told: &&Told| told.features == needs && !told.scores[0].failed;
            let scanned = results.told.iter().rev().filter(passed).map(|told| told.seed);
            assert_eq!(results.passes(0, &needs), Vec::from_iter(scanned.take(PASSES_GIVEN)));
        }
    }
}
