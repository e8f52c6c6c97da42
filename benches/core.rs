//! The core alone, with no bindings: `cargo bench`.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use fissure_core::{Moves, Opening, Place, Room, Score, Search, Step, digest, features};

const SEEDS: u32 = 1000;

/// A slip in one of 48 words, of one of 23 kinds. Two slips share each kind and word.
fn names(number: u32) -> Vec<u8> {
    let (word, kind) = (number / 2 % 48, number / 2 % 23);
    let effects = format!("edit {number}\x1fword {word}\x1fkind {kind}");
    format!("{effects}\x1f\x01kind {kind}\x1f\x02word {word}\x1f\x03how {kind} {word}").into()
}

fn menu(size: u32) -> Moves {
    let mut moves = Moves::default();
    for number in 0..size {
        let start = number / 2 % 48;
        let place = Place { slot: 0, start, end: start + 1, group: 0 };
        moves.add(&[place], (4, false, None, 0.0), &names(number));
    }
    moves
}

fn passing(score: f64) -> Vec<Score> {
    vec![Score { rule: 0, score: Some(score), failed: false }]
}

/// The core's part of one call: select, roll out, open and tell.
fn step(search: &mut Search, moves: &Moves) {
    let (pair, node) = search.select().unwrap();
    let chosen = search.roll_out(pair, moves, Room { count: 4, ..Room::default() }, 0.0);
    let features = chosen.iter().flat_map(|&at| Vec::from_iter(features(&names(at)))).collect();
    let digest = digest(pair, &search.issued.to_le_bytes());
    let step = Some(Step { key: chosen[0], last: false });
    let (ticket, _) = search.open(Opening { node, step, digest, features }).unwrap().unwrap();
    let score = 0.6 + 0.4 * f64::from(digest[1]) / f64::from(u32::MAX);
    search.tell(ticket, passing(score)).unwrap();
}

fn steps(criterion: &mut Criterion) {
    for size in [64, 512] {
        let (mut search, moves) = (Search::new(&[10; SEEDS as usize], 1, 0).unwrap(), menu(size));
        for seed in 0..SEEDS {
            let ticket = search.open_seed(digest(seed, b"")).unwrap();
            search.tell(ticket, passing(0.9)).unwrap();
        }
        criterion.bench_function(&format!("a step among {size} moves"), |bencher| {
            bencher.iter(|| step(&mut search, black_box(&moves)))
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10);
    targets = steps
}
criterion_main!(benches);
