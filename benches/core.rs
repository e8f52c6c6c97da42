//! The core alone, with no bindings: `cargo bench`.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use fissure_core::{Moves, Opening, Place, Room, Score, Search, Step, digest};

const SEEDS: u32 = 1000;

fn passing(score: f64) -> Vec<Score> {
    vec![Score { rule: 0, score: Some(score), failed: false }]
}

fn ready() -> Search {
    let mut search = Search::new(&[10; SEEDS as usize], 1, 0).unwrap();
    for seed in 0..SEEDS {
        let ticket = search.open_seed(digest(seed, b"")).unwrap();
        search.tell(ticket, passing(0.9)).unwrap();
    }
    search
}

/// Selects, expands, deduplicates and backs up.
fn step(search: &mut Search) {
    let (pair, node) = search.select().unwrap();
    let digest = digest(pair, &search.issued().to_le_bytes());
    let step = Some(Step { key: digest[0], last: false });
    let opened = search.open(Opening { node, step, digest, features: Vec::new() });
    let score = 0.6 + 0.4 * f64::from(digest[1]) / f64::from(u32::MAX);
    search.tell(opened.unwrap().unwrap().0, passing(score)).unwrap();
}

fn steps(criterion: &mut Criterion) {
    for nodes in [10_000, 1_000_000] {
        let mut search = ready();
        (0..nodes).for_each(|_| step(&mut search));
        let grown = search.cache();
        criterion.bench_function(&format!("1,000 steps from {nodes} nodes"), |bencher| {
            bencher.iter_batched_ref(
                || Search::restore(search.facts(), &grown).unwrap(),
                |search| (0..1000).for_each(|_| step(search)),
                criterion::BatchSize::PerIteration,
            )
        });
    }
}

fn rollouts(criterion: &mut Criterion) {
    for size in [64, 512] {
        let (mut search, mut moves) = (ready(), Moves::default());
        for number in 0..size {
            let place = Place { slot: 0, start: number % 12, end: number % 12 + 1, group: 0 };
            let names = format!("edit {number}\x1fword {}\x1fkind {}", number % 48, number % 7);
            moves.add(place, 4, false, None, 0.0, names.as_bytes());
        }
        criterion.bench_with_input(BenchmarkId::new("rollout", size), &moves, |bencher, moves| {
            let room = || Room { count: 4, ..Room::default() };
            bencher.iter(|| black_box(search.roll_out(0, moves, room(), 0.0)))
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10);
    targets = steps, rollouts
}
criterion_main!(benches);
