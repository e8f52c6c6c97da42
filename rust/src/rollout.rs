//! The rollout policy: from the moves on offer, the best that fit together under one sample.
//!
//! A rollout draws one Thompson sample of every feature, at 0.5 standard deviations (0.25 with
//! pass/fail), and takes the best edits that fit: none overlaps another, no operator passes its
//! limit, and no cause appears twice. The meaning guard sees an edit once it is chosen, and an
//! operator is taken off a text's offer if its first 64 edits there are refused.
//!
//! So narrow a sample would keep to whatever worked first, but for two rules:
//!
//! - A general feature that is in none of the pair's `n` trials gains `0.2·√n` (`0.12·√n` with
//!   pass/fail). So a seed that resists what broke the others goes on to other kinds of edit.
//! - A rollout with the same causes as one of those trials is drawn again, up to three times, each
//!   half as wide again.
//!
//! Edits made for the aimed rule, such as an injection with its goal, get a head start in half of
//! the rollouts. If a rollout repeats a case, the next is noisier, then blind. After 48 repeats in
//! a row the pair is exhausted, which is how a small space ends.

use rustc_hash::FxHashMap;

use crate::appeal::{Appeal, Knowledge};
use crate::coverage::is_aspect;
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
    pub fn clashes_with(&self, taken: &[Place]) -> bool {
        taken.iter().any(|other| {
            let same = (self.start, self.end) == (other.start, other.end);
            self.slot == other.slot && (same || (self.start < other.end && other.start < self.end))
        })
    }

    /// Whether its operator has fewer than `limit` of the places taken.
    pub fn is_under(&self, limit: u32, taken: &[Place]) -> bool {
        taken.iter().filter(|other| other.group == self.group).count() < limit as usize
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
    uses: std::ops::Range<u32>,
}

/// What a rollout must fit in with, and how it may go on.
#[derive(Clone, Default)]
pub struct Room {
    pub count: usize,
    pub taken: Vec<Place>,
    /// The causes of the edits so far. A second edit with one cause adds next to nothing.
    pub causes: Vec<u64>,
    pub allow_whole: bool,
    /// The features of the edits so far, and aspects that the rollout is to include.
    pub held: Vec<u64>,
    pub wanted: Vec<u64>,
}

/// The edits proposed so far for one base text.
#[derive(Default)]
pub struct Moves {
    moves: Vec<Move>,
    /// Each distinct feature once, so that moves which share a feature share its sample.
    features: Vec<u64>,
    known: FxHashMap<u64, u32>,
    uses: Vec<u32>,
    /// The further places of the few moves that have several, by index.
    further: FxHashMap<usize, Vec<Place>>,
}

/// A whole number that sorts as `value` does.
fn rank(value: f32) -> i32 {
    let bits = value.to_bits() as i32;
    if bits < 0 { bits ^ i32::MAX } else { bits }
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
        let first = self.uses.len() as u32;
        for (place, feature) in features(names).enumerate() {
            let new = self.features.len() as u32;
            // The exact edit is this move's alone, so it need not be looked up.
            let index = if place == 0 { new } else { *self.known.entry(feature).or_insert(new) };
            if index == new {
                self.features.push(feature);
            }
            self.uses.push(index);
        }
        self.moves.push(Move {
            place,
            limit,
            whole,
            aim,
            prior,
            uses: first..self.uses.len() as u32,
        });
    }

    /// The latest move acts in these places too, as a changed value does at each mention.
    pub fn extend(&mut self, places: Vec<Place>) {
        if let Some(latest) = self.moves.len().checked_sub(1).filter(|_| !places.is_empty()) {
            self.further.insert(latest, places);
        }
    }

    /// Makes room for `count` more, and no spare: a large search holds a thousand offers.
    pub fn reserve(&mut self, count: usize) {
        self.moves.reserve_exact(count);
        self.features.reserve_exact(2 * count);
        self.uses.reserve_exact(10 * count);
    }

    pub fn count(&self) -> usize {
        self.moves.len()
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
    /// With `known`, each choice also weighs what is new or known about a move beside the last ones.
    /// If a whole-text move is allowed and makes the cut, it alone is returned.
    pub fn choose(
        &self,
        rule: u32,
        mut room: Room,
        aimed: f32,
        known: Option<Knowledge>,
        mut sample: impl FnMut(u64) -> f32,
    ) -> Vec<u32> {
        let effect = |&feature: &u64| if is_aspect(feature) { 0.0 } else { sample(feature) };
        let samples: Vec<f32> = self.features.iter().map(effect).collect();
        let value = |m: &Move| {
            let effect: f32 = self.uses_of(m).iter().map(|&f| samples[f as usize]).sum();
            effect + m.prior + m.aim.map_or(0.0, |_| aimed)
        };
        let open: Vec<(f32, usize)> = (self.moves.iter().enumerate())
            .filter(|(_, m)| m.aim.is_none_or(|aim| aim == rule) && (room.allow_whole || !m.whole))
            .map(|(index, m)| (value(m), index))
            .collect();
        let mut chosen = Vec::with_capacity(room.count);
        let wanted = std::mem::take(&mut room.wanted);
        let mut appeal = known.map(|known| Appeal::new(known, &self.features, &wanted));
        while chosen.len() < room.count {
            if let Some(appeal) = &mut appeal {
                appeal.hold(room.held.drain(..));
            }
            let (mut top, mut highest) = (None, f32::NEG_INFINITY);
            for &(value, index) in &open {
                let uses = self.uses_of(&self.moves[index]);
                let Some(more) = appeal.as_ref().map_or(Some(0.0), |a| a.of(uses, highest - value))
                else {
                    continue;
                };
                let ranked = Some((rank(value + more), index));
                if ranked > top && !chosen.contains(&(index as u32)) && self.fits(index, &room) {
                    (top, highest) = (ranked, value + more);
                }
            }
            let Some((_, index)) = top else { break };
            let best = &self.moves[index];
            if best.whole {
                return vec![index as u32];
            }
            room.taken.extend(self.places(index));
            room.causes.extend(self.cause(best));
            room.held.extend(self.uses_of(best).iter().map(|&at| self.features[at as usize]));
            chosen.push(index as u32);
        }
        chosen
    }

    /// The causes of a whole candidate, sorted.
    pub fn causes(&self, chosen: &[u32], room: &Room) -> Vec<u64> {
        let mut causes = room.causes.clone();
        causes.extend(chosen.iter().filter_map(|&index| self.cause(&self.moves[index as usize])));
        causes.sort_unstable();
        causes
    }

    fn uses_of(&self, of: &Move) -> &[u32] {
        &self.uses[of.uses.start as usize..of.uses.end as usize]
    }

    fn cause(&self, of: &Move) -> Option<u64> {
        self.uses_of(of).get(1).map(|&feature| self.features[feature as usize])
    }

    fn places(&self, index: usize) -> impl Iterator<Item = Place> {
        let further = self.further.get(&index).into_iter().flatten().copied();
        std::iter::once(self.moves[index].place).chain(further)
    }

    fn fits(&self, index: usize, room: &Room) -> bool {
        let offered = &self.moves[index];
        let clashes = self.places(index).any(|place| place.clashes_with(&room.taken));
        let repeats = self.cause(offered).is_some_and(|cause| room.causes.contains(&cause));
        offered.place.is_under(offered.limit, &room.taken)
            && (offered.whole || !(clashes || repeats))
    }
}
