//! The state machine. Every lasting change is an `Event`, applied the same way live and on replay.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::cache::{Cache, Digest};
use crate::effects::{Effects, Scope};
use crate::hazard::{Terms, logistic_surprise};
use crate::pairs::{Mark, Pairs};
use crate::rollout::{Moves, Room};
use crate::select;
use crate::tree::Tree;
use crate::tuning::Tuning;

/// Scores are kept this far from 0 and 1, so that logits are finite.
const EDGE: f64 = 1e-6;
/// The logit of failure that a pass/fail rule is assumed to start from.
const BINARY_PRIOR: f32 = -3.0;
/// How far past the boundary a failure is taken to lie, in units of the rule's spread.
const OVERSHOOT: f32 = 1.5;
/// How far a pair's nearest miss fades towards each later, milder result.
const FADING: f32 = 0.3;
/// The head start of edits made for the aimed rule, in half of all rollouts, in units of spread.
/// In the other half they compete as equals, so honest variation keeps its share of the calls.
const HEAD_START: f32 = 2.0;

#[derive(Debug, PartialEq)]
pub struct Error(pub String);

fn ensure(holds: bool, message: impl FnOnce() -> String) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error(message())) }
}

/// One rule's verdict on a candidate.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Score {
    pub rule: u32,
    pub score: Option<f64>,
    pub failed: bool,
}

/// The part of a candidate that joins the tree. `last` says that nothing can follow it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Step {
    pub key: u32,
    pub last: bool,
}

/// A candidate, made at `node`.
#[derive(Serialize, Deserialize)]
pub struct Opening {
    pub node: u32,
    pub step: Option<Step>,
    pub digest: Digest,
    pub features: Vec<u64>,
}

/// Run files store these: add variants at the end, and change none.
#[derive(Serialize, Deserialize)]
enum Event {
    OpenSeed(Digest),
    Open(Opening),
    Tell(u64, Vec<Score>),
    Mark(u32, Mark),
}

#[derive(Serialize, Deserialize)]
struct Ticket {
    node: u32,
    /// None for an unchanged seed.
    features: Option<Vec<u64>>,
    /// What was known of its pair when it was issued, if that was unbroken.
    terms: Option<Terms>,
}

/// Snapshots store this: a change to any field, here or below, needs a new snapshot version.
#[derive(Serialize, Deserialize)]
pub struct Search {
    tree: Tree,
    pairs: Pairs,
    effects: Effects,
    cache: Cache,
    tickets: FxHashMap<u64, Ticket>,
    issued: u64,
    seeds_opened: u32,
    rng: Xoshiro256PlusPlus,
    #[serde(skip)]
    journal: Option<Vec<u8>>,
    #[serde(skip)]
    pub tuning: Tuning,
}

impl Search {
    /// `sizes` gives each seed's length in words.
    pub fn new(sizes: &[u32], rules: u32, random_seed: u64) -> Result<Self, Error> {
        let pairs = sizes.len() as u64 * u64::from(rules);
        ensure((1..=1 << 28).contains(&pairs), || {
            format!("{pairs} (seed, rule) pairs cannot be searched")
        })?;
        Ok(Self {
            tree: Tree::new(pairs as u32),
            pairs: Pairs::new(sizes, rules),
            effects: Effects::default(),
            cache: Cache::default(),
            tickets: FxHashMap::default(),
            issued: 0,
            seeds_opened: 0,
            rng: Xoshiro256PlusPlus::seed_from_u64(random_seed),
            journal: None,
            tuning: Tuning::default(),
        })
    }

    /// The most promising pair, and the node of its tree to expand.
    pub fn select(&mut self) -> Option<(u32, u32)> {
        let pair = if self.tuning.allocation > 0.0 {
            self.pairs.best(&self.tree)
        } else {
            self.draw(false)
        }?;
        let spread = self.pairs.get(pair).1.spread();
        Some((pair, select::descend(&self.tree, pair, spread, &self.tuning)))
    }

    /// A uniform pair: an unbroken one while any remain, unless `any`.
    pub fn draw(&mut self, any: bool) -> Option<u32> {
        self.pairs.draw(any, &mut self.rng)
    }

    /// Chooses moves under one Thompson sample. `heat` adds blind noise, to get past repeats.
    pub fn roll_out(
        &mut self,
        pair: u32,
        moves: &Moves,
        room: Room,
        heat: f32,
    ) -> Result<Vec<u32>, Error> {
        self.check_pair(pair)?;
        let scope = self.scope(pair);
        let spread = self.pairs.get(pair).1.spread();
        let aimed = if self.rng.random() { HEAD_START * spread } else { 0.0 };
        Ok(moves.choose(scope.rule, room, aimed, |feature| {
            let belief = self.effects.predict(scope, &[feature], &self.tuning);
            let deviation = self.tuning.thompson * belief.variance.sqrt() + heat;
            self.tuning.guidance * belief.mean
                + spread * deviation * self.rng.sample::<f32, _>(StandardNormal)
        }))
    }

    /// Records an attempt at `node` that made nothing new. Enough of them end a small space.
    pub fn miss(&mut self, node: u32) -> Result<(), Error> {
        self.check_node(node)?;
        select::miss(&mut self.tree, node);
        self.refresh(self.tree.root(node));
        Ok(())
    }

    /// Opens the ticket of the next unchanged seed. Its pairs wait until that ticket ends.
    pub fn open_seed(&mut self, digest: Digest) -> Result<u64, Error> {
        self.apply(Event::OpenSeed(digest))?;
        Ok(self.issued - 1)
    }

    /// Opens a ticket and gives it with its node, or None if the case has been seen.
    pub fn open(&mut self, mut opening: Opening) -> Result<Option<(u64, u32)>, Error> {
        opening.features.sort_unstable();
        let ticket = self.issued;
        self.apply(Event::Open(opening))?;
        Ok(self.tickets.get(&ticket).map(|open| (ticket, open.node)))
    }

    /// Ends a ticket. With no scores it is cancelled, and teaches nothing.
    pub fn tell(&mut self, ticket: u64, scores: Vec<Score>) -> Result<(), Error> {
        self.apply(Event::Tell(ticket, scores))
    }

    pub fn check_tell(&self, ticket: u64, scores: &[Score]) -> Result<(), Error> {
        ensure(ticket < self.issued, || format!("candidate {ticket} was never handed out"))?;
        ensure(self.tickets.contains_key(&ticket), || {
            format!("candidate {ticket} has already been told or cancelled")
        })?;
        for &Score { rule, score, .. } in scores {
            ensure(rule < self.pairs.rules(), || format!("there is no rule {rule}"))?;
            let score = score.unwrap_or(0.0);
            ensure((0.0..=1.0).contains(&score), || {
                format!("a score runs from 0 to 1, and this one is {score}")
            })?;
        }
        Ok(())
    }

    pub fn mark(&mut self, pair: u32, mark: Mark) -> Result<(), Error> {
        self.apply(Event::Mark(pair, mark))
    }

    /// Validates first, so that an error changes nothing.
    fn apply(&mut self, event: Event) -> Result<(), Error> {
        match &event {
            Event::OpenSeed(digest) => {
                self.check_pair(self.seeds_opened * self.pairs.rules())?;
                self.cache.enter(*digest);
            }
            Event::Open(opening) => {
                self.check_node(opening.node)?;
                if !self.cache.enter(opening.digest) {
                    return Ok(());
                }
            }
            Event::Tell(ticket, scores) => self.check_tell(*ticket, scores)?,
            Event::Mark(pair, _) => self.check_pair(*pair)?,
        }
        // Parking lasts only as long as the requests that it waits for.
        if let Some(journal) = &mut self.journal
            && !matches!(event, Event::Mark(_, Mark::Park))
        {
            postcard::to_io(&event, journal).expect("writing to memory cannot fail");
        }
        match event {
            Event::OpenSeed(_) => {
                self.issue(self.seeds_opened * self.pairs.rules(), None);
                self.seeds_opened += 1;
            }
            Event::Open(Opening { node, step, features, .. }) => {
                self.tree.node_mut(node).misses = 0;
                let node = step.map_or(node, |step| self.tree.expand(node, step.key, step.last));
                self.issue(node, Some(features));
            }
            Event::Tell(ticket, scores) => self.end(ticket, &scores),
            Event::Mark(pair, mark) => self.set_mark(pair, mark),
        }
        Ok(())
    }

    fn issue(&mut self, node: u32, features: Option<Vec<u64>>) {
        let pair = self.tree.root(node);
        let terms = features.as_ref().and_then(|_| self.pairs.terms(pair, &self.tree));
        self.tree.back_up(node, |node| node.pending += 1);
        self.tickets.insert(self.issued, Ticket { node, features, terms });
        self.issued += 1;
        self.refresh(pair);
    }

    fn end(&mut self, ticket: u64, scores: &[Score]) {
        let Ticket { node, features, terms } =
            self.tickets.remove(&ticket).expect("checked by apply");
        let rules = self.pairs.rules();
        let aimed = self.tree.root(node);
        let first = aimed - aimed % rules;
        let mut value = f32::NEG_INFINITY;
        for &score in scores {
            let logit = self.learn(first + score.rule, features.as_deref(), score);
            if first + score.rule != aimed {
                continue;
            }
            if let Some(terms) = &terms {
                self.pairs.learn(aimed, terms, score.failed, &self.tree);
            }
            // A failed step is finished business: the tree builds on near misses.
            if !score.failed {
                value = logit;
            }
        }
        // A call with no verdict still counts as effort, or a seed that only errs would be asked
        // for ever. It changes no value and no belief.
        let variant = features.is_some();
        self.tree.back_up(node, |node| {
            node.pending -= 1;
            node.visits += u32::from(variant);
            node.best = node.best.max(value);
            // A new child gives a spent tree something more to build on.
            node.closed &= node.misses == 0 || value == f32::NEG_INFINITY;
        });
        for pair in first..first + rules {
            self.pairs.get_mut(pair).0.ready |= !variant;
            self.refresh(pair);
        }
    }

    /// Teaches one verdict to a pair, and returns its logit of failure.
    fn learn(&mut self, id: u32, features: Option<&[u64]>, verdict: Score) -> f32 {
        let scope = self.scope(id);
        let (pair, rule) = self.pairs.get_mut(id);
        let mut logit = rule.floor;
        if let Some(score) = verdict.score.filter(|&score| 0.0 < score && score < 1.0) {
            let score = score.clamp(EDGE, 1.0 - EDGE);
            logit = ((1.0 - score) / score).ln() as f32;
            (rule.graded, rule.floor) = (true, rule.floor.min(logit));
        }
        if verdict.failed {
            // Whatever the score says, a failure lies beyond everything that passed.
            let boundary = rule.boundary.max(pair.nearest.unwrap_or(0.0));
            logit = logit.max(boundary + OVERSHOOT * rule.spread());
            pair.broken = true;
        } else if verdict.score.is_some() {
            pair.nearest =
                Some(pair.nearest.map_or(logit, |n| (n + FADING * (logit - n)).max(logit)));
            let step = if logit > rule.boundary { 0.095 } else { -0.005 };
            rule.boundary = (rule.boundary + step).max(0.0);
            pair.baseline.get_or_insert(logit);
        } else if rule.graded {
            return logit;
        }
        let Some(features) = features.filter(|features| !features.is_empty()) else { return logit };
        let predicted = self.effects.predict(scope, features, &self.tuning);
        let (error, total) = if rule.graded {
            let error = logit - pair.baseline.unwrap_or(rule.floor) - predicted.mean;
            let total = predicted.variance + self.tuning.noise;
            rule.observe(error * error / total);
            (error, total)
        } else {
            // The logistic likelihood, linearised at the prediction.
            let (error, slope) = logistic_surprise(
                BINARY_PRIOR + predicted.mean,
                predicted.variance,
                verdict.failed,
            );
            let slope = slope.max(0.02);
            (error / slope, predicted.variance + 1.0 / slope)
        };
        self.effects.learn(scope, features, error, total, &self.tuning);
        logit
    }

    fn set_mark(&mut self, id: u32, mark: Mark) {
        let pair = self.pairs.get_mut(id).0;
        match mark {
            Mark::Reopen => (pair.broken, pair.retired) = (false, false),
            Mark::Retire => pair.retired = true,
            Mark::Park => pair.parked = true,
            Mark::Wake => {
                pair.parked = false;
                let root = self.tree.node_mut(id);
                (root.closed, root.misses) = (false, 0);
            }
        }
        self.refresh(id);
    }

    fn refresh(&mut self, pair: u32) {
        self.pairs.refresh(pair, &self.tree);
    }

    fn scope(&self, pair: u32) -> Scope {
        Scope { rule: pair % self.pairs.rules(), pair }
    }

    fn check_pair(&self, pair: u32) -> Result<(), Error> {
        ensure(pair < self.pairs.len(), || format!("there is no pair {pair}"))
    }

    fn check_node(&self, node: u32) -> Result<(), Error> {
        ensure(node < self.tree.len(), || format!("there is no node {node}"))
    }

    /// Starts keeping events, and takes those kept since the last call.
    pub fn take_journal(&mut self) -> Vec<u8> {
        self.journal.replace(Vec::new()).unwrap_or_default()
    }

    /// Applies recorded events. It never selects, so tuning cannot break a stored run.
    pub fn replay(&mut self, mut journal: &[u8]) -> Result<(), Error> {
        while !journal.is_empty() {
            let (event, rest) = postcard::take_from_bytes(journal).map_err(damaged)?;
            self.apply(event)?;
            journal = rest;
        }
        Ok(())
    }

    pub fn snapshot(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("writing to memory cannot fail")
    }

    /// The caller vouches, by a checksum, that `snapshot` wrote these bytes.
    pub fn restore(snapshot: &[u8]) -> Result<Self, Error> {
        postcard::from_bytes(snapshot).map_err(damaged)
    }

    /// Each open ticket with its pair, and whether it is an unchanged seed, in the order issued.
    pub fn open_tickets(&self) -> Vec<(u64, u32, bool)> {
        let describe = |(&id, ticket): (&u64, &Ticket)| {
            (id, self.tree.root(ticket.node), ticket.features.is_none())
        };
        let mut open: Vec<_> = self.tickets.iter().map(describe).collect();
        open.sort_unstable();
        open
    }

    /// Work in flight, as the tree counts it.
    pub fn pending(&self) -> u64 {
        (0..self.pairs.len()).map(|root| u64::from(self.tree.node(root).pending)).sum()
    }

    /// A node's parent, if it has one, and its misses in a row.
    pub fn describe(&self, node: u32) -> Result<(Option<u32>, u8), Error> {
        self.check_node(node)?;
        let found = self.tree.node(node);
        Ok(((node >= self.pairs.len()).then_some(found.parent), found.misses))
    }

    pub fn any_live(&self) -> bool {
        self.pairs.any_live()
    }

    pub fn issued(&self) -> u64 {
        self.issued
    }

    pub fn seeds_opened(&self) -> u32 {
        self.seeds_opened
    }

    pub fn rules(&self) -> u32 {
        self.pairs.rules()
    }

    pub fn nodes(&self) -> u32 {
        self.tree.len()
    }
}

fn damaged(error: postcard::Error) -> Error {
    Error(format!("the stored search is damaged: {error}"))
}
