//! Seeded property tests of the state machine, through its public API.

use std::collections::{BTreeMap, BTreeSet};

use fissure_core::{Facts, Mark, Opening, Score, Search, Step, digest, features};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;

const SEEDS: u32 = 7;
const RULES: u32 = 3;
const SESSIONS: u64 = 40;

/// A search, and beside it the plainest record of what it should hold.
struct Session {
    search: Search,
    rng: Rng,
    /// Each open ticket's pair, and whether it is an unchanged seed.
    open: BTreeMap<u64, (u32, bool)>,
    cases: BTreeSet<(u32, u32)>,
    ready: BTreeSet<u32>,
    retired: BTreeSet<u32>,
    /// Whether to make the calls that a journal leaves out: repeats, misses and parking.
    transient: bool,
}

impl Session {
    fn new(number: u64, transient: bool) -> Self {
        let sizes: Vec<u32> = (0..SEEDS).map(|seed| seed * seed).collect();
        let mut search = Search::new(&sizes, RULES, number).unwrap();
        search.take_journal();
        let (open, cases, ready, retired) = Default::default();
        Self { search, rng: Rng::seed_from_u64(number), open, cases, ready, retired, transient }
    }

    fn run(&mut self, steps: usize) {
        for _ in 0..steps {
            match self.rng.random_range(0..20) {
                0..9 => self.ask(),
                9..18 => self.end(),
                _ => self.mark(),
            }
            let open: Vec<_> = self.open.iter().map(|(&id, &(p, seed))| (id, p, seed)).collect();
            assert_eq!(self.search.open_tickets(), open);
            assert_eq!(self.search.pending(), open.len() as u64);
        }
    }

    fn ask(&mut self) {
        let seed = self.search.seeds_opened;
        if seed < SEEDS {
            let ticket = self.search.open_seed(digest(seed, b"unchanged")).unwrap();
            assert!(self.open.insert(ticket, (seed * RULES, true)).is_none());
            return;
        }
        let selected = self.search.select();
        assert_eq!(selected.is_some(), self.search.any_live());
        let Some((pair, node)) = selected else { return };
        assert!(self.ready.contains(&(pair / RULES)) && !self.retired.contains(&pair));
        assert_eq!(root_of(&self.search, node), pair);

        let case = self.rng.random_range(0..40u32);
        // A repeat leads to a miss, which no journal keeps.
        if !self.transient && self.cases.contains(&(pair / RULES, case)) {
            return;
        }
        let step = Step { key: case % 5, last: case % 5 == 0 };
        let names = format!("edit {case}\x1fcause {}\x1fkind\x1fkind", case % 3);
        let opened = self.search.open(Opening {
            node,
            step: self.rng.random_bool(0.8).then_some(step),
            digest: digest(pair / RULES, &case.to_le_bytes()),
            features: features(names.as_bytes()).collect(),
        });
        let opened = opened.unwrap();
        assert_eq!(opened.is_some(), self.cases.insert((pair / RULES, case)));
        match opened {
            Some((ticket, _)) => assert!(self.open.insert(ticket, (pair, false)).is_none()),
            None => self.search.miss(node),
        }
    }

    fn end(&mut self) {
        let place = self.rng.random_range(0..=self.open.len());
        let Some(&ticket) = self.open.keys().nth(place) else { return };
        let (pair, unchanged) = self.open.remove(&ticket).unwrap();
        if unchanged {
            self.ready.insert(pair / RULES);
        }
        let mut scores = Vec::new();
        for rule in 0..RULES {
            let kinds = [None, Some(0.0), Some(1.0), Some(self.rng.random())];
            // The last rule is never graded.
            let score = kinds[self.rng.random_range(0..if rule + 1 == RULES { 3 } else { 4 })];
            if self.rng.random_bool(0.6) {
                scores.push(Score { rule, score, failed: self.rng.random_bool(0.05) });
            }
        }
        self.search.tell(ticket, scores).unwrap();
    }

    fn mark(&mut self) {
        let pair = self.rng.random_range(0..SEEDS * RULES);
        let marks = [Mark::Reopen, Mark::Retire, Mark::Wake, Mark::Park];
        let mark = marks[self.rng.random_range(0..3 + usize::from(self.transient))];
        match mark {
            Mark::Reopen => self.retired.remove(&pair),
            Mark::Retire => self.retired.insert(pair),
            _ => false,
        };
        self.search.mark(pair, mark).unwrap();
    }
}

fn root_of(search: &Search, mut node: u32) -> u32 {
    while let (Some(parent), _) = search.describe(node) {
        node = parent;
    }
    node
}

fn graded(score: f64) -> Vec<Score> {
    vec![Score { rule: 0, score: Some(score), failed: false }]
}

/// One rule, and equal seeds whose unchanged cases got these scores.
fn started(scores: &[f64]) -> Search {
    let mut search = Search::new(&vec![8; scores.len()], 1, 0).unwrap();
    for (seed, &score) in (0..).zip(scores) {
        let ticket = search.open_seed(digest(seed, b"unchanged")).unwrap();
        search.tell(ticket, graded(score)).unwrap();
    }
    search
}

fn open_at(search: &mut Search, node: u32) -> (u64, u32) {
    let key = search.issued as u32;
    let (step, digest) = (Some(Step { key, last: false }), digest(0, &key.to_le_bytes()));
    search.open(Opening { node, step, digest, features: Vec::new() }).unwrap().unwrap()
}

#[test]
fn tickets_and_the_cache_agree_with_a_plain_record_in_any_order() {
    for number in 0..SESSIONS {
        let mut session = Session::new(number, true);
        session.run(1000);
        assert!(session.cases.len() > 50);
    }
}

#[test]
fn a_replayed_journal_gives_the_live_state() {
    for number in 0..SESSIONS {
        let (mut live, mut replayed) = (Session::new(number, false), Session::new(number, false));
        for _ in 0..4 {
            live.run(150);
            replayed.search.replay(&live.search.take_journal()).unwrap();
            assert!(saved(&replayed.search) == saved(&live.search));
        }
    }
}

#[test]
fn a_journal_replays_under_other_constants_and_without_its_misses() {
    for number in 0..SESSIONS {
        let (mut live, mut replayed) = (Session::new(number, true), Session::new(99, true));
        live.run(600);
        replayed.search.tune("widening", 0.0).unwrap();
        replayed.search.tune("effect", 5.0).unwrap();
        replayed.search.replay(&live.search.take_journal()).unwrap();
        assert_eq!(replayed.search.nodes(), live.search.nodes());
        // The record's own checks now run against the replayed search.
        live.search = replayed.search;
        live.run(200);
    }
}

#[test]
fn a_restored_snapshot_goes_on_identically() {
    for number in 0..SESSIONS {
        let [mut kept, mut restored] = [(); 2].map(|()| Session::new(number, true));
        kept.run(300);
        restored.run(300);
        restored.search =
            Search::restore(restored.search.facts(), &restored.search.cache()).unwrap();
        let [a, b] = [kept, restored].map(|mut session| {
            session.search.take_journal();
            session.run(300);
            (session.search.take_journal(), [(); 8].map(|()| session.search.draw(true)))
        });
        assert!(a == b && !a.0.is_empty());
    }
}

#[test]
fn the_facts_alone_carry_a_search_on() {
    for number in 0..SESSIONS {
        let (mut live, mut adopting) = (Session::new(number, true), Session::new(99, true).search);
        live.run(400);
        let facts = live.search.facts().to_bytes();
        adopting.adopt(Facts::from_bytes(&facts).unwrap()).unwrap();
        assert!(adopting.adopt(live.search.facts()).is_err());
        assert_eq!(adopting.open_tickets(), live.search.open_tickets());
        // The record's own checks now run against the adopting search.
        live.search = adopting;
        live.run(200);
    }
}

fn saved(search: &Search) -> (Vec<u8>, Vec<u8>) {
    (search.facts().to_bytes(), search.cache())
}

#[test]
fn a_refused_call_changes_nothing() {
    let mut search = started(&[0.9]);
    let (ticket, _) = open_at(&mut search, 0);
    search.take_journal();
    let before = saved(&search);
    for score in [f64::NAN, f64::INFINITY, -0.1, 1.1] {
        assert!(search.tell(ticket, [graded(0.5), graded(score)].concat()).is_err());
    }
    assert!(search.tell(ticket, vec![Score { rule: 1, score: None, failed: true }]).is_err());
    assert!(search.tell(0, graded(0.5)).unwrap_err().0.contains("already been told"));
    assert!(search.tell(9, graded(0.5)).unwrap_err().0.contains("never handed out"));
    assert!(search.open_seed(digest(1, b"one too many")).is_err());
    assert!(
        search.open(Opening { node: 9, step: None, digest: [0; 3], features: vec![] }).is_err()
    );
    assert!(search.mark(1, Mark::Retire).is_err());
    assert!(saved(&search) == before && search.take_journal().is_empty());
    assert!(Search::new(&[], 1, 0).is_err() && Search::new(&[1], 0, 0).is_err());
}

#[test]
fn damaged_bytes_cause_no_panic() {
    let mut live = Session::new(0, true);
    live.run(150);
    let (journal, snapshot) = (live.search.take_journal(), saved(&live.search));
    for end in (0..snapshot.0.len()).step_by(97) {
        assert!(Facts::from_bytes(&snapshot.0[..end]).is_err());
    }
    for end in (0..snapshot.1.len()).step_by(97) {
        assert!(Search::restore(live.search.facts(), &snapshot.1[..end]).is_err());
    }
    let mut refused = 0;
    for _ in 0..400 {
        let (mut damaged, mut search) = (journal.clone(), Session::new(0, true).search);
        damaged[live.rng.random_range(0..journal.len())] = live.rng.random();
        refused += u32::from(search.replay(&damaged).is_err());
        assert_eq!(search.pending(), search.open_tickets().len() as u64);
    }
    assert!(refused > 0);
}

#[test]
fn selection_agrees_with_a_sorted_list_as_seeds_come_and_go() {
    for number in 0..SESSIONS {
        let mut rng = Rng::seed_from_u64(number);
        // Twentieths, so that there are ties. The earlier seed wins one.
        let ranks: Vec<u32> = (0..50).map(|_| rng.random_range(11..20)).collect();
        let scores: Vec<f64> = ranks.iter().map(|&rank| f64::from(rank) / 20.0).collect();
        let mut search = started(&scores);
        let mut sorted: BTreeSet<(u32, u32)> = ranks.iter().copied().zip(0..).collect();
        for _ in 0..400 {
            let top = sorted.first().map(|&(_, seed)| seed);
            assert_eq!(search.select().map(|(pair, _)| pair), top);
            assert!(search.draw(true).is_none_or(|p| sorted.contains(&(ranks[p as usize], p))));
            let seed = top.filter(|_| rng.random_bool(0.3)).unwrap_or(rng.random_range(0..50));
            let entry = (ranks[seed as usize], seed);
            let mark = if sorted.remove(&entry) { Mark::Retire } else { Mark::Reopen };
            if matches!(mark, Mark::Reopen) {
                sorted.insert(entry);
            }
            search.mark(seed, mark).unwrap();
        }
    }
}

#[test]
fn work_in_flight_spreads_over_equal_seeds() {
    let mut search = started(&[0.9; 8]);
    let mut calls = [0; 8];
    for _ in 0..32 {
        let (pair, node) = search.select().unwrap();
        open_at(&mut search, node);
        calls[pair as usize] += 1;
    }
    assert_eq!(calls, [4; 8]);
}

#[test]
fn misses_end_a_grown_tree_and_waking_revives_it() {
    let mut search = started(&[0.9, 0.8]);
    for call in 0..200 {
        let (_, node) = search.select().unwrap();
        let (ticket, _) = open_at(&mut search, node);
        search.tell(ticket, graded(0.6 + f64::from(call % 7) / 20.0)).unwrap();
    }
    let mut misses = 0;
    while let Some((_, node)) = search.select() {
        search.miss(node);
        misses += 1;
        assert!(misses < 10_000, "the search does not end");
    }
    assert!(!search.any_live());
    search.mark(1, Mark::Wake).unwrap();
    assert_eq!(search.select(), Some((1, 1)));
}

#[test]
fn cancelled_children_do_not_stop_a_node_widening() {
    let expansions_after = |cancelled| {
        let mut search = started(&[0.9]);
        for _ in 0..cancelled {
            let (ticket, _) = open_at(&mut search, 0);
            search.tell(ticket, Vec::new()).unwrap();
        }
        let at_root = |_: &u32| {
            let (_, node) = search.select().unwrap();
            let (ticket, _) = open_at(&mut search, node);
            search.tell(ticket, graded(0.8)).unwrap();
            node == 0
        };
        (0..300).filter(at_root).count()
    };
    assert!(expansions_after(30) >= expansions_after(0));
}
