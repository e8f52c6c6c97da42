//! The state machine. Every lasting change is an `Event`, applied the same way live and on replay.

mod stored;

use std::collections::VecDeque;

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::appeal::{Knowledge, Weights};
use crate::effects::{BINARY, Effects, GRADED, Scope, is_aspect};
use crate::facts::{Digest, Event, Mark, Opening, Score, Told};
use crate::hazard::Terms;
use crate::lesson;
use crate::pairs::{Pair, Pairs};
use crate::rollout::{Moves, Room};
use crate::tree::Tree;

/// The head start of edits made for the aimed rule, in half of all rollouts, in units of spread.
/// In the other half they compete as equals, so honest variation keeps its share of the calls.
const HEAD_START: f32 = 2.0;
/// A rollout with the same causes as a recent one says little, and is drawn again, more boldly.
const BOLDNESS: [f32; 4] = [1.0, 1.5, 2.25, 3.4];
/// A failure clears none of its edits, so this much of its count as tried is taken back.
const UNCLEARED: f32 = 0.85;
/// A search returns to its roots without end, and only this many steps from one are kept.
const MOST_CHILDREN: usize = 256;
/// How many results are kept for a later build to learn the effects from again.
const RESULTS_KEPT: usize = 20_000;

#[derive(Debug, PartialEq)]
pub struct Error(pub String);

fn ensure(holds: bool, message: impl FnOnce() -> String) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error(message())) }
}

#[derive(Serialize, Deserialize)]
struct Ticket {
    node: u32,
    /// None for an unchanged seed.
    features: Option<Vec<u64>>,
    /// What was known of its pair when it was issued, if that was unbroken.
    terms: Option<Terms>,
    familiar: bool,
}

/// The constants that the benchmarks' ablations change.
struct Tuning {
    /// For a rule that has shown no near misses, and for one that has.
    weights: [Weights; 2],
    widening: f32,
    /// 1 lets the effect model guide rollouts, and 0 makes them blind.
    guidance: f32,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { weights: [Weights::USUAL, Weights::AFTER_NEAR_MISSES], widening: 3.0, guidance: 1.0 }
    }
}

/// A snapshot's cache is a dump of this, less what its `Facts` hold.
#[derive(Serialize, Deserialize)]
pub struct Search {
    tree: Tree,
    pairs: Pairs,
    effects: Effects,
    /// The cases that have been handed out, so that none is paid for twice.
    #[serde(skip)]
    seen: FxHashSet<Digest>,
    #[serde(skip)]
    results: VecDeque<Told>,
    pub known: Knowledge,
    tickets: FxHashMap<u64, Ticket>,
    pub issued: u64,
    pub seeds_opened: u32,
    rng: Xoshiro256PlusPlus,
    #[serde(skip)]
    journal: Option<Vec<u8>>,
    #[serde(skip)]
    tuning: Tuning,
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
            seen: FxHashSet::default(),
            results: VecDeque::new(),
            known: Knowledge::default(),
            tickets: FxHashMap::default(),
            issued: 0,
            seeds_opened: 0,
            rng: Xoshiro256PlusPlus::seed_from_u64(random_seed),
            journal: None,
            tuning: Tuning::default(),
        })
    }

    /// Sets a constant, for rules of both sorts.
    pub fn tune(&mut self, name: &str, value: f32) -> Result<(), Error> {
        for weights in &mut self.tuning.weights {
            match name {
                "novelty" => weights.novelty = value,
                "pair" => weights.pair = [value; 2],
                "avoidance" => weights.avoidance = value,
                "effect" => weights.effect = value,
                "widening" => self.tuning.widening = value,
                "guidance" => self.tuning.guidance = value,
                _ => return Err(Error(format!("no constant `{name}`"))),
            }
        }
        Ok(())
    }

    /// The most promising pair, and the node of its tree to expand.
    pub fn select(&self) -> Option<(u32, u32)> {
        let pair = self.pairs.best(&self.tree)?;
        let (state, rule) = self.pairs.get(pair);
        let least = state.baseline.unwrap_or(rule.floor) + rule.spread();
        Some((pair, self.tree.descend(pair, rule.spread(), self.tuning.widening, least)))
    }

    /// A uniform pair: an unbroken one while any remain, unless `any`.
    pub fn draw(&mut self, any: bool) -> Option<u32> {
        self.pairs.draw(any, &mut self.rng)
    }

    /// Chooses moves under one Thompson sample. `heat` adds blind noise, to get past repeats.
    pub fn roll_out(&mut self, pair: u32, moves: &Moves, room: Room, heat: f32) -> Vec<u32> {
        let scope @ Scope { spread, .. } = self.scope(pair);
        let aimed = if self.rng.random() { HEAD_START * spread } else { 0.0 };
        let mut blind = Xoshiro256PlusPlus::from_rng(&mut self.rng);
        let weights = self.tuning.weights[usize::from(self.pairs.get(pair).1.varies)];
        let known = (&self.known, pair / self.pairs.rules(), weights);
        let heat = spread * heat + 1.0 - self.tuning.guidance;
        let guidance = self.tuning.guidance * weights.effect;
        let normal = |rng: &mut Xoshiro256PlusPlus| rng.sample::<f32, _>(StandardNormal);
        let mut chosen = Vec::new();
        for boldness in BOLDNESS {
            let deviation = boldness * spread * scope.priors.thompson;
            let mut effect = self.effects.sample(scope, || deviation * normal(&mut self.rng));
            chosen = moves.choose(scope.rule, room.clone(), aimed, known, |feature| {
                let noise = if heat > 0.0 { heat * normal(&mut blind) } else { 0.0 };
                guidance * effect(feature) + noise
            });
            if !self.effects.has_tried(pair, &moves.causes(&chosen, &room)) {
                break;
            }
        }
        chosen
    }

    /// For each edit of a case: how untried it is, and the chance that it is a known cause.
    pub fn suspicion(&self, pair: u32, edits: &[Vec<u64>]) -> Vec<(f32, f32)> {
        let (seed, case) = (pair / self.pairs.rules(), edits.concat());
        edits.iter().map(|edit| self.known.suspicion(seed, edit, &case)).collect()
    }

    /// Says, before a ticket is told, that its failures are nothing new and earn no reward.
    pub fn familiar(&mut self, ticket: u64) -> Result<(), Error> {
        self.apply(Event::Familiar(ticket))
    }

    /// Records an attempt at `node` that made nothing new. Enough of them end a small space.
    pub fn miss(&mut self, node: u32) {
        self.tree.miss(node);
        self.refresh(self.tree.root(node));
    }

    /// Opens the ticket of the next unchanged seed. Its pairs wait until that ticket ends.
    pub fn open_seed(&mut self, digest: Digest) -> Result<u64, Error> {
        self.apply(Event::OpenSeed(digest))?;
        Ok(self.issued - 1)
    }

    /// Opens a ticket and gives it with its node, or None if the case has been seen.
    pub fn open(&mut self, mut opening: Opening) -> Result<Option<(u64, u32)>, Error> {
        opening.features.sort_unstable();
        self.check_node(opening.node)?;
        if self.tree.children(opening.node).nth(MOST_CHILDREN).is_some() {
            opening.step = None;
        }
        let ticket = self.issued;
        self.apply(Event::Open(opening))?;
        Ok(self.tickets.get(&ticket).map(|open| (ticket, open.node)))
    }

    /// Ends a ticket. With no scores it is cancelled, and teaches nothing.
    pub fn tell(&mut self, ticket: u64, scores: Vec<Score>) -> Result<(), Error> {
        self.apply(Event::Tell(ticket, scores))
    }

    fn check_tell(&self, ticket: u64, scores: &[Score]) -> Result<(), Error> {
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
                self.seen.insert(*digest);
            }
            Event::Open(opening) => {
                self.check_node(opening.node)?;
                if !self.seen.insert(opening.digest) {
                    return Ok(());
                }
            }
            Event::Tell(ticket, scores) => self.check_tell(*ticket, scores)?,
            Event::Mark(pair, _) => self.check_pair(*pair)?,
            Event::Familiar(ticket) => self.check_tell(*ticket, &[])?,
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
            Event::Tell(ticket, scores) => self.end(ticket, scores),
            Event::Mark(pair, mark) => self.set_mark(pair, mark),
            Event::Familiar(ticket) => {
                self.tickets.entry(ticket).and_modify(|open| open.familiar = true);
            }
        }
        Ok(())
    }

    fn issue(&mut self, node: u32, features: Option<Vec<u64>>) {
        let pair = self.tree.root(node);
        let terms = features.as_ref().and_then(|_| self.pairs.terms(pair, &self.tree));
        self.tree.back_up(node, |node| node.pending += 1);
        if let Some(features) = &features {
            self.known.count(pair / self.pairs.rules(), features, 1.0);
        }
        self.tickets.insert(self.issued, Ticket { node, features, terms, familiar: false });
        self.issued += 1;
        self.refresh(pair);
    }

    fn end(&mut self, ticket: u64, scores: Vec<Score>) {
        let Ticket { node, features, terms, familiar } =
            self.tickets.remove(&ticket).expect("checked by apply");
        let rules = self.pairs.rules();
        let aimed = self.tree.root(node);
        let first = aimed - aimed % rules;
        let mut value = f32::NEG_INFINITY;
        if let Some(features) = features.as_ref().filter(|_| self.has_failed(first, &scores)) {
            self.known.count(aimed / rules, features, -UNCLEARED);
        }
        for &score in &scores {
            let taught = features.as_deref().filter(|_| !(familiar && score.failed));
            let logit = self.learn(first + score.rule, taught, score);
            let pair = self.pairs.get_mut(first + score.rule).0;
            if features.is_some() {
                pair.failures = pair.failures.saturating_add(score.failed.into());
            } else {
                pair.broken |= score.failed;
            }
            if first + score.rule != aimed {
                continue;
            }
            if let Some(terms) = &terms {
                self.pairs.learn(aimed, terms, score.failed && !familiar, &self.tree);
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
        if let Some(features) = features.filter(|f| !f.is_empty() && !scores.is_empty()) {
            self.results.drain(..usize::from(self.results.len() == RESULTS_KEPT));
            self.results.push_back(Told { seed: aimed / rules, features, scores });
        }
    }

    /// Whether a case failed a rule that its seed keeps. `first` is the seed's first pair.
    fn has_failed(&self, first: u32, scores: &[Score]) -> bool {
        let kept = |pair: &Pair| !pair.broken && !pair.retired;
        scores.iter().any(|score| score.failed && kept(self.pairs.get(first + score.rule).0))
    }

    /// Teaches one verdict to a pair, and returns its logit of failure.
    fn learn(&mut self, id: u32, features: Option<&[u64]>, verdict: Score) -> f32 {
        let (pair, rule) = self.pairs.get_mut(id);
        let Some(logit) = lesson::note(pair, rule, verdict) else { return rule.floor };
        if let Some(features) = features.filter(|features| !features.is_empty()) {
            let (scope, state) = (self.scope(id), self.pairs.get_mut(id));
            let features: Vec<u64> = features.iter().copied().filter(|&f| !is_aspect(f)).collect();
            lesson::teach(&mut self.effects, scope, state, &features, (logit, verdict.failed));
        }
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
        let state = self.pairs.get(pair).1;
        let priors = if state.graded { &GRADED } else { &BINARY };
        Scope { rule: pair % self.pairs.rules(), pair, priors, spread: state.spread() }
    }

    fn check_pair(&self, pair: u32) -> Result<(), Error> {
        ensure(pair < self.pairs.len(), || format!("there is no pair {pair}"))
    }

    fn check_node(&self, node: u32) -> Result<(), Error> {
        ensure(node < self.tree.len(), || format!("there is no node {node}"))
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
    pub fn describe(&self, node: u32) -> (Option<u32>, u8) {
        let found = self.tree.node(node);
        ((node >= self.pairs.len()).then_some(found.parent), found.misses)
    }

    pub fn pair(&self, pair: u32) -> &Pair {
        self.pairs.get(pair).0
    }

    pub fn any_live(&self) -> bool {
        self.pairs.any_live()
    }

    pub fn nodes(&self) -> u32 {
        self.tree.len()
    }
}

pub(crate) fn damaged(error: postcard::Error) -> Error {
    Error(format!("the stored search is damaged: {error}"))
}
