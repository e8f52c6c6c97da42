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
            moves.add(*place, limit_of(place), false, aim, 0.0, index.to_string().as_bytes());
        }
        moves.withdraw(1);
        let fits = |place: &Place, taken: &[Place]| {
            let used = taken.iter().filter(|other| other.group == place.group).count();
            used < limit_of(place) as usize && !taken.iter().any(|other| overlap(other, place))
        };

        let count = rng.random_range(0..7);
        let mut search = Search::new(&[5], 2, number).unwrap();
        let chosen = search
            .roll_out(0, &moves, Room { taken: taken.clone(), ..room(count, true) }, 0.0)
            .unwrap();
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
    moves.add(at(0), 1, false, None, 0.0, b"typo");
    moves.add(at(1), 1, true, None, 50.0, b"rewrite");
    let mut search = Search::new(&[5], 1, 0).unwrap();
    assert_eq!(search.roll_out(0, &moves, room(4, true), 0.0), Ok(vec![1]));
    assert_eq!(search.roll_out(0, &moves, room(4, false), 0.0), Ok(vec![0]));
}

#[test]
fn what_one_seed_teaches_carries_to_another_under_the_same_rule_only() {
    let names = |word: u32| format!("edit {word}\x1fword {word}").into_bytes();
    let mut moves = Moves::default();
    for word in 0..10 {
        let place = Place { slot: 0, start: word, end: word + 1, group: 0 };
        moves.add(place, 9, false, None, 0.0, &names(word));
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
        let is_seven = |_: &u32| search.roll_out(pair, &moves, room(1, true), 0.0) == Ok(vec![7]);
        (0..200).filter(is_seven).count()
    };
    // By chance, 20 of 200.
    assert!(sevens(16) > 100);
    assert!(sevens(17) < 50);
}
