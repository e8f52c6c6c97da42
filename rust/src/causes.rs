//! The causes that rollouts keep away from, as sets of hashed aspects.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::effects::CLASS;

/// Each cause has the chance that it is a true one.
#[derive(Default, Serialize, Deserialize)]
pub struct Causes {
    causes: Vec<(Vec<u64>, f32)>,
    /// By each aspect, and then by one other that the cause needs, or by itself if there is none.
    with: FxHashMap<u64, FxHashMap<u64, Vec<u32>>>,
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
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::coverage::KIND;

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
}
