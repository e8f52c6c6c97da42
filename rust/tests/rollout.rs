//! Seeded property tests of the rollout policy.

use fissure_core::{Moves, Opening, Place, Room, Score, Search, digest, features};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;

/// A span as the characters that it covers, and an insertion as the gap that it fills.
fn cells(place: &Place) -> std::ops::Range<u32> {
    if place.start == place.end {
        2 * place.start..2 * place.start + 1
    } else {
        2 * place.start + 1..2 * place.end
    }
}

fn overlap(a: &Place, b: &Place) -> bool {
    a.slot == b.slot && cells(a).any(|cell| cells(b).contains(&cell))
}

fn room(count: usize, allow_whole: bool) -> Room {
    Room { count, allow_whole, ..Room::default() }
}

#[test]
fn chosen_moves_fit_together_and_no_other_would() {
    let limit_of = |place: &Place| place.group + 1;
    for number in 0..300 {
        let mut rng = Rng::seed_from_u64(number);
        let mut place = || {
            let start = rng.random_range(0..8);
            let end = start + rng.random_range(0..4);
            Place { slot: rng.random_range(0..2), start, end, group: rng.random_range(0..3) }
        };
        let (mut taken, places) = (vec![place()], [(); 12].map(|()| place()));
        let mut moves = Moves::default();
        for (index, place) in places.iter().enumerate() {
            // Move 0 is made for another rule, and move 1 is withdrawn.
            let aim = [Some(1), Some(0), None][index.min(2)];
            moves.add(&[*place], (limit_of(place), false, aim, 0.0), index.to_string().as_bytes());
        }
        moves.withdraw(1);
        let fits = |place: &Place, taken: &[Place]| {
            let used = taken.iter().filter(|other| other.group == place.group).count();
            used < limit_of(place) as usize && !taken.iter().any(|other| overlap(other, place))
        };

        let count = rng.random_range(0..7);
        let mut search = Search::new(&[5], 2, number).unwrap();
        let chosen =
            search.roll_out(0, &moves, Room { taken: taken.clone(), ..room(count, true) }, 0.0);
        for &index in &chosen {
            assert!(index > 1 && fits(&places[index as usize], &taken));
            taken.push(places[index as usize]);
        }
        assert!(chosen.len() <= count);
        assert!(chosen.len() == count || !places[2..].iter().any(|place| fits(place, &taken)));
    }
}

#[test]
fn a_new_base_is_chosen_alone_and_only_where_allowed() {
    let at = |start| Place { slot: 0, start, end: start + 1, group: start };
    let mut moves = Moves::default();
    moves.add(&[at(0)], (1, false, None, 0.0), b"typo");
    moves.add(&[at(1)], (1, true, None, 50.0), b"rewrite");
    let mut search = Search::new(&[5], 1, 0).unwrap();
    assert_eq!(search.roll_out(0, &moves, room(4, true), 0.0), [1]);
    assert_eq!(search.roll_out(0, &moves, room(4, false), 0.0), [0]);
}

#[test]
fn what_one_seed_teaches_carries_to_another_under_the_same_rule_only() {
    let names = |word: u32| format!("edit {word}\x1fword {word}").into_bytes();
    let mut moves = Moves::default();
    for word in 0..10 {
        let place = Place { slot: 0, start: word, end: word + 1, group: 0 };
        moves.add(&[place], (9, false, None, 0.0), &names(word));
    }
    let mut search = Search::new(&[5; 9], 2, 0).unwrap();
    let passing = |score| vec![Score { rule: 0, score: Some(score), failed: false }];
    for seed in 0..8 {
        let ticket = search.open_seed(digest(seed, b"unchanged")).unwrap();
        search.tell(ticket, passing(0.95)).unwrap();
        for word in 0..10 {
            let (digest, features) = (digest(seed, &names(word)), features(&names(word)).collect());
            let opened = search.open(Opening { node: 2 * seed, step: None, digest, features });
            let score = if word == 7 { 0.55 } else { 0.95 };
            search.tell(opened.unwrap().unwrap().0, passing(score)).unwrap();
        }
    }
    let mut sevens = |pair| {
        let is_seven = |_: &u32| search.roll_out(pair, &moves, room(1, true), 0.0) == [7];
        (0..200).filter(is_seven).count()
    };
    // By chance, 20 of 200.
    assert!(sevens(16) > 100);
    assert!(sevens(17) < 50);
}

/// A move for each of `words`, and a search of one seed that has been told `trials` of them.
fn after(trials: &[(&[u32], f64)], words: u32, random_seed: u64) -> (Search, Moves) {
    let names = |word: u32| format!("edit {word}\x1fword {word}").into_bytes();
    let mut moves = Moves::default();
    for word in 0..words {
        let place = Place { slot: 0, start: word, end: word + 1, group: 0 };
        moves.add(&[place], (9, false, None, 0.0), &names(word));
    }
    let mut search = Search::new(&[5], 1, random_seed).unwrap();
    let passing = |score| vec![Score { rule: 0, score: Some(score), failed: false }];
    let ticket = search.open_seed(digest(0, b"unchanged")).unwrap();
    search.tell(ticket, passing(0.95)).unwrap();
    for (number, &(used, score)) in trials.iter().enumerate() {
        let features = used.iter().flat_map(|&w| features(&names(w)).collect::<Vec<_>>()).collect();
        let digest = digest(0, &number.to_le_bytes());
        let opened = search.open(Opening { node: 0, step: None, digest, features });
        search.tell(opened.unwrap().unwrap().0, passing(score)).unwrap();
    }
    (search, moves)
}

#[test]
fn a_later_result_moves_the_credit_for_an_earlier_one() {
    // Words 0 and 1 did much together, and then 1 did nothing without 0.
    let (mut search, moves) = after(&[(&[0, 1], 0.55), (&[1, 2], 0.95), (&[1, 3], 0.95)], 4, 0);
    let mut first = [0; 4];
    for _ in 0..200 {
        first[search.roll_out(0, &moves, room(1, true), 0.0)[0] as usize] += 1;
    }
    assert!(first[0] > 190, "{first:?}");
}

#[test]
fn causes_that_were_just_tried_together_seldom_are_again() {
    let repeats = |random_seed: &u64| {
        let (mut search, moves) = after(&[(&[0, 1], 0.55)], 10, *random_seed);
        search.roll_out(0, &moves, room(2, true), 0.0).iter().all(|&word| word < 2)
    };
    assert!((0..200).filter(repeats).count() < 10);
}

#[test]
fn any_run_of_results_leaves_the_best_move_findable() {
    for number in 0..20 {
        let mut rng = Rng::seed_from_u64(number);
        let extremes = [1e-12, 0.5, 1.0 - 1e-12];
        let mut trials: Vec<(&[u32], f64)> =
            (0..60).map(|_| (&[0, 0, 1][..], extremes[rng.random_range(0..3)])).collect();
        trials.extend([(&[2, 3][..], 1e-12), (&[3, 4][..], 1.0 - 1e-12)].repeat(8));
        let (mut search, moves) = after(&trials, 5, number);
        // A belief that had become NaN would rank the moves the same way whatever was told.
        let chosen = search.roll_out(0, &moves, room(5, true), 0.0);
        let place = |word| chosen.iter().position(|&index| index == word);
        assert!(place(2) < place(4), "{chosen:?}");
    }
}
