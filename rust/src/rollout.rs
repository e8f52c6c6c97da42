//! The rollout policy: from the moves on offer, the best that fit together under one sample.

use rustc_hash::FxHashMap;

use crate::effects::features;

/// Where a move acts, and the operator whose limit it counts against.
#[derive(Clone, Copy)]
pub struct Place {
    pub slot: u32,
    pub start: u32,
    pub end: u32,
    pub group: u32,
}

impl Place {
    /// Spans clash when they overlap, and insertions when they share an offset.
    pub fn clashes(&self, other: &Place) -> bool {
        let same = (self.start, self.end) == (other.start, other.end);
        self.slot == other.slot && (same || (self.start < other.end && other.start < self.end))
    }
}

struct Move {
    place: Place,
    limit: u32,
    /// It replaces the whole text, so nothing else on offer can go with it.
    whole: bool,
    /// The one rule that it was made for, if any.
    aim: Option<u32>,
    /// Its operator's own guess at its effect. The learned effects add to it, and so correct it.
    prior: f32,
    /// Its share of `Moves::uses`.
    uses: std::ops::Range<usize>,
}

/// What a rollout must fit in with, and how it may go on.
#[derive(Default)]
pub struct Room {
    pub count: usize,
    pub taken: Vec<Place>,
    /// The causes of the edits so far. A second edit with one cause adds next to nothing.
    pub causes: Vec<u64>,
    pub allow_whole: bool,
}

/// The edits proposed so far for one base text.
#[derive(Default)]
pub struct Moves {
    moves: Vec<Move>,
    /// Each distinct feature once, so that moves which share a feature share its sample.
    features: Vec<u64>,
    known: FxHashMap<u64, u32>,
    uses: Vec<u32>,
}

impl Moves {
    pub fn add(
        &mut self,
        place: Place,
        limit: u32,
        whole: bool,
        aim: Option<u32>,
        prior: f32,
        names: &[u8],
    ) {
        let first = self.uses.len();
        for feature in features(names) {
            self.uses.push(*self.known.entry(feature).or_insert_with(|| {
                self.features.push(feature);
                self.features.len() as u32 - 1
            }));
        }
        self.moves.push(Move { place, limit, whole, aim, prior, uses: first..self.uses.len() });
    }

    /// Takes a move off the offer, as when the guard refuses it.
    pub fn withdraw(&mut self, index: usize) {
        if let Some(withdrawn) = self.moves.get_mut(index) {
            withdrawn.limit = 0;
        }
    }

    /// The moves that fit in `room`, best first, where `sample` values a feature and `aimed` is
    /// added for moves made for this very rule.
    ///
    /// If a whole-text move is allowed and makes the cut, it alone is returned.
    pub fn choose(
        &self,
        rule: u32,
        mut room: Room,
        aimed: f32,
        sample: impl FnMut(u64) -> f32,
    ) -> Vec<u32> {
        let samples: Vec<f32> = self.features.iter().copied().map(sample).collect();
        let value = |m: &Move| {
            let effect: f32 = self.uses[m.uses.clone()].iter().map(|&f| samples[f as usize]).sum();
            effect + m.prior + m.aim.map_or(0.0, |_| aimed)
        };
        let mut open: Vec<(f32, usize)> = (self.moves.iter().enumerate())
            .filter(|(_, m)| m.aim.is_none_or(|aim| aim == rule) && (room.allow_whole || !m.whole))
            .map(|(index, m)| (value(m), index))
            .collect();
        let mut chosen = Vec::with_capacity(room.count);
        while chosen.len() < room.count {
            open.retain(|&(_, index)| self.fits(&self.moves[index], &room));
            let Some(&(_, index)) = open.iter().max_by(|a, b| a.0.total_cmp(&b.0)) else { break };
            let best = &self.moves[index];
            if best.whole {
                return vec![index as u32];
            }
            room.taken.push(best.place);
            room.causes.extend(self.cause(best));
            chosen.push(index as u32);
        }
        chosen
    }

    fn cause(&self, of: &Move) -> Option<u64> {
        self.uses[of.uses.clone()].get(1).map(|&feature| self.features[feature as usize])
    }

    fn fits(&self, offered: &Move, room: &Room) -> bool {
        let used = room.taken.iter().filter(|other| other.group == offered.place.group).count();
        let clashes = room.taken.iter().any(|other| other.clashes(&offered.place));
        let repeats = self.cause(offered).is_some_and(|cause| room.causes.contains(&cause));
        used < offered.limit as usize && (offered.whole || !(clashes || repeats))
    }
}
