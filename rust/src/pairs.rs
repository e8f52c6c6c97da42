//! Allocation: which (seed, rule) pair gets the next call. Pair `seed * rules + rule`.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

use crate::hazard::{Hazard, Terms};
use crate::tree::Tree;

/// Another cause on a broken pair is worth as much as a new failure at this logit of chance.
const BROKEN_WORTH: f32 = -7.0;
/// What each call in flight costs its pair besides, in logits: the next cannot learn from it.
const UNINFORMED: f32 = 0.2;
const ABSENT: u32 = u32::MAX;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pair {
    /// The unchanged seed's logit of failure, once known.
    pub baseline: Option<f32>,
    /// The highest logit among its passing cases, whichever rule they aimed at. It fades towards
    /// later results, so that one lucky score does not hold the budget.
    pub nearest: Option<f32>,
    /// The unchanged seed's ticket has ended.
    pub ready: bool,
    /// Its seed fails unchanged.
    pub broken: bool,
    pub failures: u16,
    pub retired: bool,
    pub parked: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct RuleState {
    /// It has given a score strictly between 0 and 1.
    pub graded: bool,
    /// An edit has brought it near to failure, so its scores are worth following.
    pub varies: bool,
    /// The highest logit that passes, tracked as a 95th percentile, and never below 0.
    pub boundary: f32,
    /// The logit that a score of exactly 1 stands for: the lowest of any other score.
    pub floor: f32,
    squared_error: f64,
    variance: f64,
    hazard: Hazard,
    /// Lessons that the hazard has had, and the count at which its pairs are next ranked again.
    lessons: u64,
    next_ranking: u64,
    heap: Heap,
}

impl RuleState {
    /// The size of a typical surprise, in logits.
    pub fn spread(&self) -> f32 {
        let mean = (self.squared_error + 0.1) / (self.variance + 1.0);
        if self.graded { mean.sqrt() as f32 } else { 1.0 }
    }

    /// Errors are pooled, so results that were easy to predict do not shrink the spread.
    pub fn observe(&mut self, squared_error: f32, variance: f32) {
        self.squared_error += f64::from(squared_error);
        self.variance += f64::from(variance);
    }
}

#[derive(Serialize, Deserialize)]
pub struct Pairs {
    pairs: Vec<Pair>,
    rules: Vec<RuleState>,
    /// The log of each seed's size, less the mean.
    sizes: Vec<f32>,
    live: Bag,
    unbroken: Bag,
}

impl Pairs {
    pub fn new(sizes: &[u32], rules: u32) -> Self {
        let seeds = sizes.len() as u32;
        let logs = sizes.iter().map(|&size| (size as f32).ln_1p());
        let mean = logs.clone().sum::<f32>() / seeds as f32;
        let state = |_| {
            let heap = Heap { ranked: BTreeSet::new(), ranks: vec![None; sizes.len()] };
            RuleState { floor: -4.0, next_ranking: 16, heap, ..RuleState::default() }
        };
        Self {
            pairs: vec![Pair::default(); (seeds * rules) as usize],
            rules: (0..rules).map(state).collect(),
            sizes: logs.map(|log| log - mean).collect(),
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

    /// What is known of an unbroken pair before its next call. None once it is broken.
    pub fn terms(&self, id: u32, tree: &Tree) -> Option<Terms> {
        let (pair, rule) = self.get(id);
        let known = |logit: Option<f32>| logit.filter(|_| rule.graded).map_or(0.0, |l| l.max(-8.0));
        let (calls, size) =
            (tree.node(id).effort().ln_1p(), self.sizes[(id / self.rules()) as usize]);
        let (nearest, failures) = (known(pair.nearest), f32::from(pair.failures).ln_1p());
        (!pair.broken).then(|| [1.0, nearest, known(pair.baseline), calls, size, failures])
    }

    fn worth(&self, id: u32, tree: &Tree, by: impl Fn(&Hazard, &Terms) -> f32) -> f32 {
        let root = tree.node(id);
        let Some(terms) = self.terms(id, tree) else { return BROKEN_WORTH - root.effort().ln_1p() };
        let logit = by(&self.get(id).1.hazard, &terms);
        if root.pending == 0 {
            return logit;
        }
        // Another call is wasted if one of those in flight breaks the pair first.
        logit - root.pending as f32 * (logit.min(20.0).exp().ln_1p() + UNINFORMED)
    }

    /// Puts a pair where its state and its root say it belongs.
    pub fn refresh(&mut self, id: u32, tree: &Tree) {
        let (seed, pair) = (id / self.rules(), self.get(id).0);
        let live = pair.ready && !pair.retired && !pair.parked && !tree.node(id).closed;
        self.unbroken.set(id, live && !pair.broken);
        self.live.set(id, live);
        let worth = live.then(|| self.worth(id, tree, Hazard::rank));
        self.get_mut(id).1.heap.set(seed, worth);
    }

    /// Teaches a rule's hazard one call's outcome. Its pairs are ranked again each time that its
    /// lessons have grown by an eighth, so the scans are few however many seeds there are.
    pub fn learn(&mut self, id: u32, terms: &Terms, broke: bool, tree: &Tree) {
        let (pairs, rules) = (self.len(), self.rules());
        let rule = self.get_mut(id).1;
        rule.hazard.learn(terms, broke);
        rule.lessons += 1;
        if rule.lessons >= rule.next_ranking {
            rule.next_ranking += (rule.lessons / 8).max(u64::from(pairs / rules) / 16).max(8);
            rule.hazard.publish();
            (id % rules..pairs).step_by(rules as usize).for_each(|pair| self.refresh(pair, tree));
        }
    }

    /// The pair whose next call is likeliest to find a new failure.
    pub fn best(&self, tree: &Tree) -> Option<u32> {
        let tops = self.rules.iter().zip(0..);
        let mut tops =
            tops.filter_map(|(state, rule)| Some(state.heap.top()? * self.rules() + rule));
        if self.rules.len() == 1 {
            return tops.next();
        }
        let hopes = tops.map(|pair| (self.worth(pair, tree, Hazard::hope), pair));
        hopes.max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1))).map(|(_, pair)| pair)
    }

    /// A uniform pair: an unbroken one while any remain, unless `any`.
    pub fn draw(&self, any: bool, rng: &mut impl Rng) -> Option<u32> {
        if any || self.unbroken.items.is_empty() { &self.live } else { &self.unbroken }.draw(rng)
    }

    pub fn any_live(&self) -> bool {
        !self.live.items.is_empty()
    }
}

/// The items `0..n` by a priority that can change. The lower item wins a tie.
#[derive(Default, Serialize, Deserialize)]
struct Heap {
    ranked: BTreeSet<(i32, Reverse<u32>)>,
    ranks: Vec<Option<i32>>,
}

impl Heap {
    fn top(&self) -> Option<u32> {
        self.ranked.last().map(|&(_, Reverse(item))| item)
    }

    /// Gives `item` a priority, or with None takes it out.
    fn set(&mut self, item: u32, priority: Option<f32>) {
        let rank = priority.map(rank);
        if let Some(old) = std::mem::replace(&mut self.ranks[item as usize], rank) {
            self.ranked.remove(&(old, Reverse(item)));
        }
        self.ranked.extend(rank.map(|rank| (rank, Reverse(item))));
    }
}

/// A whole number that sorts as `value` does.
fn rank(value: f32) -> i32 {
    let bits = value.to_bits() as i32;
    if bits < 0 { bits ^ i32::MAX } else { bits }
}

/// A subset of the items `0..n` to draw from uniformly.
#[derive(Serialize, Deserialize)]
struct Bag {
    items: Vec<u32>,
    places: Vec<u32>,
}

impl Bag {
    fn new(items: u32) -> Self {
        Self { items: Vec::new(), places: vec![ABSENT; items as usize] }
    }

    fn set(&mut self, item: u32, present: bool) {
        let place = self.places[item as usize];
        if present && place == ABSENT {
            self.places[item as usize] = self.items.len() as u32;
            self.items.push(item);
        } else if !present && place != ABSENT {
            self.items.swap_remove(place as usize);
            if let Some(&moved) = self.items.get(place as usize) {
                self.places[moved as usize] = place;
            }
            self.places[item as usize] = ABSENT;
        }
    }

    fn draw(&self, rng: &mut impl Rng) -> Option<u32> {
        (!self.items.is_empty()).then(|| self.items[rng.random_range(0..self.items.len())])
    }
}
