//! Seeded property tests of the ledger, and of the causes that are learned from it.

use fissure_core::{Atom, Column, Ledger, Node, Question, Term, learn};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;

const PASSED: u32 = 0;
const FAILED: u32 = 1;
const ATOMS: u32 = 30;

/// Each sample's atoms, and its one number.
type Samples = Vec<(Vec<u32>, f64)>;

fn sampled(rng: &mut Rng, rate: impl Fn(&[u32], f64) -> f64) -> (Ledger, Samples) {
    let column =
        Column { cost: 1.5, low: 0.0, high: 99.0, step: 1.0, edges: vec![], is_length: false };
    let (mut ledger, mut samples) = (Ledger::new(vec![column]), Vec::new());
    for atom in 0..ATOMS {
        let cost = if atom > FAILED { 4.0 } else { f64::INFINITY };
        ledger.add_atom(Atom { cost, family: atom, beside: 0.0, kin: 0 });
    }
    for _ in 0..600 {
        let mut atoms: Vec<u32> = (2..ATOMS).filter(|_| rng.random_bool(0.2)).collect();
        let number = f64::from(rng.random_range(0..100));
        atoms.push(if rng.random_bool(rate(&atoms, number)) { FAILED } else { PASSED });
        ledger.push(atoms.iter().map(|&atom| (atom, 0)).collect(), &[number]);
        samples.push((atoms, number));
    }
    (ledger, samples)
}

/// Those with odds of seven to one or better.
fn causes(ledger: &Ledger) -> Vec<Node> {
    let (passing, failing, any_failing) = (vec![PASSED], vec![FAILED], vec![FAILED]);
    let limits = Question { sure: 0.3, least: 2.0, depth: 3, ..Question::default() };
    learn(ledger, &Question { passing, failing, any_failing, ..limits })
}

#[test]
fn counts_are_those_of_a_plain_scan() {
    for seed in 0..50 {
        let rng = &mut Rng::seed_from_u64(seed);
        let (ledger, samples) = sampled(rng, |_, _| 0.3);
        let [a, b, other] = [(); 3].map(|()| rng.random_range(2..ATOMS));
        let low = f64::from(rng.random_range(0..80));
        let cause = [Term::AnyOf(vec![a, b]), Term::Range(0, low, low + 30.0)];
        let inside = samples.iter().filter(|(atoms, number)| {
            let has_one = atoms.contains(&a) || atoms.contains(&b);
            has_one && !atoms.contains(&other) && (low..=low + 30.0).contains(number)
        });
        let failed = inside.clone().filter(|(atoms, _)| atoms.contains(&FAILED));
        assert_eq!(
            ledger.count(&cause, &[FAILED], &[vec![Term::AnyOf(vec![other])]]),
            (failed.count() as u32, inside.count() as u32)
        );
    }
}

#[test]
fn a_soft_pair_of_atoms_is_learned_whole_and_no_narrower() {
    let is_learned = |&seed: &u64| {
        let rate = |atoms: &[u32], _| {
            if atoms.contains(&5) && atoms.contains(&9) { 0.7 } else { 0.02 }
        };
        let found = causes(&sampled(&mut Rng::seed_from_u64(seed), rate).0);
        found.len() == 1 && found[0].terms == [Term::AnyOf(vec![5]), Term::AnyOf(vec![9])]
    };
    assert!((0..40).filter(is_learned).count() >= 34);
}

#[test]
fn a_soft_range_is_learned_to_within_a_few_steps() {
    let is_learned = |&seed: &u64| {
        let rate = |_: &[u32], number| if (40.0..=60.0).contains(&number) { 0.5 } else { 0.02 };
        let found = causes(&sampled(&mut Rng::seed_from_u64(seed), rate).0);
        let is_near = |low: f64, high: f64| (low - 40.0).abs() <= 3.0 && (high - 60.0).abs() <= 3.0;
        matches!(found[0].terms[..], [Term::Range(0, low, high)] if is_near(low, high))
    };
    assert!((0..40).filter(is_learned).count() >= 36);
}

#[test]
fn noise_alone_seldom_has_a_cause() {
    let has_one =
        |&seed: &u64| !causes(&sampled(&mut Rng::seed_from_u64(seed), |_, _| 0.05).0).is_empty();
    assert!((0..100).filter(has_one).count() <= 10);
}
