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

use std::ops::Range;

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use crate::appeal::{Appeal, Outlook, aspects};
use crate::effects::{features, is_aspect};

/// Where a move acts, and the operator whose limit it counts against.
#[derive(Clone, Copy, PartialEq)]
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

/// Moves that differ only in their exact edit, such as the slips of one kind in one word. A case
/// can hold one of them at most, so only the best under a sample is weighed against the others.
#[derive(PartialEq)]
struct Family {
    place: Place,
    limit: u32,
    /// It replaces the whole text, so nothing else on offer can go with it.
    whole: bool,
    /// The one rule that it was made for, if any.
    aim: Option<u32>,
    /// Its operator's own guess at its effect. The learned effects add to it, and so correct it.
    prior: f32,
    /// The hash of the names of its features.
    names: u64,
}

/// A move's `limit`, `whole`, `aim` and `prior`, as its family has them.
pub type Traits = (u32, bool, Option<u32>, f32);

/// A family's moves, and its shares of the uses of `Moves::effects` and `Moves::aspects`.
struct Members {
    moves: Range<u32>,
    effects: Range<u32>,
    aspects: Range<u32>,
}

/// Each distinct feature once, so that moves which share a feature share the work on it.
#[derive(Default)]
pub struct Distinct {
    pub listed: Vec<u64>,
    places: FxHashMap<u64, u32>,
    uses: Vec<u32>,
}

impl Distinct {
    /// Notes a use of each feature, and says where those uses are.
    fn note(&mut self, features: impl Iterator<Item = u64>) -> Range<u32> {
        let first = self.uses.len() as u32;
        for feature in features {
            let at = *self.places.entry(feature).or_insert(self.listed.len() as u32);
            if at as usize == self.listed.len() {
                self.listed.push(feature);
            }
            self.uses.push(at);
        }
        first..self.uses.len() as u32
    }

    fn uses(&self, range: &Range<u32>) -> &[u32] {
        &self.uses[range.start as usize..range.end as usize]
    }

    fn used(&self, range: &Range<u32>) -> impl Iterator<Item = u64> {
        self.uses(range).iter().map(|&at| self.listed[at as usize])
    }

    pub fn find(&self, feature: u64) -> Option<usize> {
        self.places.get(&feature).map(|&at| at as usize)
    }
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
    /// Each move's exact edit, until it is withdrawn.
    exact: Vec<Option<u64>>,
    families: Vec<(Family, Members)>,
    /// The features of the effect model, of which a family's first is its cause.
    effects: Distinct,
    aspects: Distinct,
    /// The further places of the few moves that have several, by index.
    further: FxHashMap<u32, Vec<Place>>,
}

/// The best move of a family, and its sampled effect.
#[derive(Clone, Copy)]
struct Offer<'a> {
    effect: f32,
    index: u32,
    family: &'a Family,
    members: &'a Members,
}

impl Moves {
    /// A move acts in one place or more, as a changed value does at each mention.
    pub fn add(&mut self, at: &[Place], (limit, whole, aim, prior): Traits, names: &[u8]) {
        let index = self.exact.len() as u32;
        self.exact.push(features(names).next());
        self.further.extend((at.len() > 1).then(|| (index, at[1..].to_vec())));
        let shared = &names[memchr::memchr(0x1f, names).unwrap_or(0)..];
        let family = Family { place: at[0], limit, whole, aim, prior, names: xxh3_64(shared) };
        match self.families.last_mut() {
            Some((latest, members)) if *latest == family => members.moves.end += 1,
            _ => {
                let shared: Vec<u64> = features(names).skip(1).collect();
                let effects = self.effects.note(shared.iter().copied().filter(|&f| !is_aspect(f)));
                let aspects = self.aspects.note(aspects(&shared));
                self.families.push((family, Members { moves: index..index + 1, effects, aspects }));
            }
        }
    }

    /// Makes room for `count` more, and no spare: a large search holds a thousand offers.
    pub fn reserve(&mut self, count: usize) {
        self.exact.reserve_exact(count);
    }

    pub fn count(&self) -> usize {
        self.exact.len()
    }

    /// Takes a move off the offer, as when the guard refuses it.
    pub fn withdraw(&mut self, index: usize) {
        self.exact[index] = None;
    }

    /// The moves that fit in `room`, best first, where `sample` values a feature and `aimed` is
    /// added for moves made for this very rule.
    ///
    /// Each choice also weighs what is new or known about a move beside the last ones.
    /// If a whole-text move is allowed and makes the cut, it alone is returned.
    pub fn choose(
        &self,
        rule: u32,
        mut room: Room,
        aimed: f32,
        known: Outlook,
        sample: impl FnMut(u64) -> f32,
    ) -> Vec<u32> {
        let offers = self.offers(rule, room.allow_whole, aimed, sample);
        let wanted = std::mem::take(&mut room.wanted);
        let mut appeal = Appeal::new(known, &self.aspects, &wanted);
        let mut chosen = Vec::with_capacity(room.count);
        while chosen.len() < room.count {
            appeal.hold(&room.held);
            let Some(best) = self.best(&offers, &room, &appeal) else { break };
            if best.family.whole {
                return vec![best.index];
            }
            room.taken.extend(self.places(best));
            room.causes.extend(self.cause(best.members));
            room.held = self.aspects.used(&best.members.aspects).collect();
            chosen.push(best.index);
        }
        chosen
    }

    fn offers(
        &self,
        rule: u32,
        allow_whole: bool,
        aimed: f32,
        mut sample: impl FnMut(u64) -> f32,
    ) -> Vec<Offer<'_>> {
        let samples: Vec<f32> = self.effects.listed.iter().map(|&f| sample(f)).collect();
        let mut offers = Vec::with_capacity(self.families.len());
        for (family, members) in &self.families {
            if family.aim.is_some_and(|aim| aim != rule) || (family.whole && !allow_whole) {
                continue;
            }
            let own = |index: u32| Some((sample(self.exact[index as usize]?), index));
            let best = members.moves.clone().filter_map(own).max_by(|a, b| a.0.total_cmp(&b.0));
            let Some((own, index)) = best else { continue };
            let shared = self.effects.uses(&members.effects).iter().map(|&f| samples[f as usize]);
            let effect =
                own + shared.sum::<f32>() + family.prior + family.aim.map_or(0.0, |_| aimed);
            offers.push(Offer { effect, index, family, members });
        }
        offers
    }

    /// Of those that fit. The cheapest test that can rule an offer out comes first.
    fn best<'a>(&self, offers: &[Offer<'a>], room: &Room, appeal: &Appeal) -> Option<Offer<'a>> {
        let (mut best, mut highest) = (None, f32::NEG_INFINITY);
        for &offer in offers {
            let uses = self.aspects.uses(&offer.members.aspects);
            let gain = appeal.gain(uses, highest - offer.effect);
            let Some(most) = gain.map(|gain| offer.effect + gain) else { continue };
            if most >= highest && self.fits(offer, room) {
                let value = most - appeal.loss(uses);
                if value >= highest {
                    (best, highest) = (Some(offer), value);
                }
            }
        }
        best
    }

    /// The causes of a whole candidate, sorted.
    pub fn causes(&self, chosen: &[u32], room: &Room) -> Vec<u64> {
        let cause = |&index: &u32| {
            let at = self.families.partition_point(|(_, members)| members.moves.end <= index);
            self.cause(&self.families[at].1)
        };
        let mut causes = room.causes.clone();
        causes.extend(chosen.iter().filter_map(cause));
        causes.sort_unstable();
        causes
    }

    fn cause(&self, of: &Members) -> Option<u64> {
        self.effects.used(&of.effects).next()
    }

    fn places(&self, offer: Offer) -> impl Iterator<Item = Place> {
        let further = self.further.get(&offer.index).into_iter().flatten().copied();
        std::iter::once(offer.family.place).chain(further)
    }

    fn fits(&self, offer: Offer, room: &Room) -> bool {
        let clashes = || self.places(offer).any(|place| place.clashes_with(&room.taken));
        let repeats =
            || self.cause(offer.members).is_some_and(|cause| room.causes.contains(&cause));
        let Family { place, limit, whole, .. } = *offer.family;
        place.is_under(limit, &room.taken) && (whole || !(repeats() || clashes()))
    }
}
