//! Allocation: which (seed, rule) pair gets the next call. Pair `seed * rules + rule`.

use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::queue::{Bag, Heap};
use crate::tree::Node;
use crate::tuning::Tuning;

/// A broken pair waits until the unbroken ones have had about e^8 times its calls.
const BROKEN_PENALTY: f32 = 8.0;
/// How much of a rule's record of new failures is kept at each call aimed at it.
const MEMORY: f32 = 0.98;

/// What a caller can say about a pair.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Mark {
    /// Its failure did not reproduce.
    Reopen,
    /// No more calls are to be spent on it.
    Retire,
    /// It has nothing to try until costly edits arrive.
    Park,
    /// It has new things to try.
    Wake,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pair {
    /// The unchanged seed's logit of failure, once known.
    pub baseline: Option<f32>,
    /// The highest logit among its passing cases, whichever rule they aimed at.
    pub nearest: Option<f32>,
    /// The unchanged seed's ticket has ended.
    pub ready: bool,
    pub broken: bool,
    pub retired: bool,
    pub parked: bool,
}

#[derive(Serialize, Deserialize)]
pub struct RuleState {
    /// It has given a score strictly between 0 and 1.
    pub graded: bool,
    squared_error: f64,
    observations: f64,
    /// Recent new failures, and recent calls.
    breaks: f32,
    calls: f32,
    /// Calls since its last new failure.
    drought: f32,
    heap: Heap,
}

impl RuleState {
    /// The size of a typical surprise, in logits.
    pub fn spread(&self) -> f32 {
        if self.graded {
            ((self.squared_error + 0.1) / (self.observations + 1.0)).sqrt() as f32
        } else {
            1.0
        }
    }

    pub fn observe(&mut self, squared_error: f32) {
        self.squared_error += f64::from(squared_error);
        self.observations += 1.0;
    }

    pub fn aimed_at(&mut self) {
        self.breaks *= MEMORY;
        self.calls = self.calls * MEMORY + 1.0;
        self.drought += 1.0;
    }

    pub fn broke(&mut self) {
        self.breaks += 1.0;
        self.drought = 0.0;
    }

    /// An optimistic estimate of its new failures per call. It fades, but never to nothing.
    fn promise(&self) -> f32 {
        (self.breaks + 1.0) / (self.calls + self.drought + 2.0)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Pairs {
    pairs: Vec<Pair>,
    rules: Vec<RuleState>,
    live: Bag,
    unbroken: Bag,
}

impl Pairs {
    pub fn new(seeds: u32, rules: u32) -> Self {
        let state = |_| RuleState {
            graded: false,
            squared_error: 0.0,
            observations: 0.0,
            breaks: 0.0,
            calls: 0.0,
            drought: 0.0,
            heap: Heap::new(seeds),
        };
        Self {
            pairs: vec![Pair::default(); (seeds * rules) as usize],
            rules: (0..rules).map(state).collect(),
            live: Bag::new(seeds * rules),
            unbroken: Bag::new(seeds * rules),
        }
    }

    pub fn len(&self) -> u32 {
        self.pairs.len() as u32
    }

    pub fn rules(&self) -> u32 {
        self.rules.len() as u32
    }

    pub fn get(&self, pair: u32) -> (&Pair, &RuleState) {
        (&self.pairs[pair as usize], &self.rules[(pair % self.rules()) as usize])
    }

    /// `refresh` must follow any change.
    pub fn get_mut(&mut self, pair: u32) -> (&mut Pair, &mut RuleState) {
        let rule = pair % self.rules();
        (&mut self.pairs[pair as usize], &mut self.rules[rule as usize])
    }

    /// Puts a pair where its state and its root say it belongs.
    pub fn refresh(&mut self, id: u32, root: &Node, tuning: &Tuning) {
        let seed = id / self.rules();
        let (pair, rule) = self.get_mut(id);
        let live = pair.ready && !pair.retired && !pair.parked && !root.closed;
        let broken = pair.broken;
        let worth = match pair.nearest {
            _ if broken => -BROKEN_PENALTY,
            Some(nearest) => (tuning.nearness * nearest).clamp(-5.0, 0.0),
            None => 0.0,
        };
        rule.heap.set(seed, live.then(|| worth - root.effort().ln_1p()));
        self.live.set(id, live);
        self.unbroken.set(id, live && !broken);
    }

    /// The most promising rule's most promising pair. Rules score on scales of their own, so they
    /// compete by what they have yielded, and only a rule's own pairs compete by nearness.
    pub fn best(&self) -> Option<u32> {
        let tops = self.rules.iter().zip(0..).filter_map(|(state, rule)| {
            let pair = state.heap.top()? * self.rules() + rule;
            let discount = if self.pairs[pair as usize].broken { 0.01 } else { 1.0 };
            Some((state.promise() * discount, pair))
        });
        tops.max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1))).map(|(_, pair)| pair)
    }

    /// A uniform pair: an unbroken one while any remain, unless `any`.
    pub fn draw(&self, any: bool, rng: &mut impl Rng) -> Option<u32> {
        if any || self.unbroken.is_empty() { &self.live } else { &self.unbroken }.draw(rng)
    }

    pub fn any_live(&self) -> bool {
        !self.live.is_empty()
    }
}
