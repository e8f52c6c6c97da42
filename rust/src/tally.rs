//! A count for each of many keys, in bounded memory, for reading in bulk.
//!
//! A rollout reads about two thousand counts. From a hash map, each read waits on a branch and on
//! two cache lines, and together they took a third of the core's time. Here a read has no branch
//! and touches one line, so the processor makes many at once.

use serde::{Deserialize, Serialize};

const WAYS: usize = 8;
/// Half a million counts, in 4 MB.
const MOST_LINES: usize = 1 << 16;

/// Keys and their counts, the latest written first. A count of 0 is a free place.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[repr(align(64))]
struct Line {
    tags: [u32; WAYS],
    counts: [f32; WAYS],
}

/// It doubles when a line overflows. At its full size, that line forgets its oldest key instead.
#[derive(Serialize, Deserialize)]
pub struct Tally(Vec<Line>);

impl Default for Tally {
    fn default() -> Self {
        Self(vec![Line::default()])
    }
}

/// Keys are hashes already, but for their lowest bits. Two that share a tag share a count.
fn tag(key: u64) -> u32 {
    (key >> 32) as u32
}

impl Tally {
    fn place(&self, tag: u32) -> usize {
        tag as usize & (self.0.len() - 1)
    }

    #[inline]
    pub fn get(&self, key: u64) -> f32 {
        let Line { tags, counts } = &self.0[self.place(tag(key))];
        let bits = |way: usize| counts[way].to_bits() * u32::from(tags[way] == tag(key));
        f32::from_bits((0..WAYS).fold(0, |found, way| found | bits(way)))
    }

    /// No count falls below 0.
    pub fn add(&mut self, key: u64, amount: f32) {
        self.set(tag(key), (self.get(key) + amount).max(0.0));
    }

    fn set(&mut self, tag: u32, count: f32) {
        let (at, may_grow) = (self.place(tag), self.0.len() < MOST_LINES);
        let Line { tags, counts } = &mut self.0[at];
        let own = tags.iter().position(|&other| other == tag);
        let way = own.or_else(|| counts.iter().position(|&count| count == 0.0));
        if way.is_none() && may_grow {
            self.double();
            return self.set(tag, count);
        }
        let way = way.unwrap_or(WAYS - 1);
        tags.copy_within(..way, 1);
        counts.copy_within(..way, 1);
        (tags[0], counts[0]) = (tag, count);
    }

    fn double(&mut self) {
        let wider = vec![Line::default(); 2 * self.0.len()];
        for Line { tags, counts } in std::mem::replace(&mut self.0, wider) {
            for way in (0..WAYS).rev().filter(|&way| counts[way] > 0.0) {
                self.set(tags[way], counts[way]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rustc_hash::FxHashMap;
    use xxhash_rust::xxh3::xxh3_64;

    use super::*;

    fn hash(number: u64) -> u64 {
        xxh3_64(&number.to_le_bytes())
    }

    #[test]
    fn it_agrees_with_a_map_as_it_grows() {
        let (mut tally, mut map) = (Tally::default(), FxHashMap::default());
        for step in 0..20_000 {
            let (key, amount) = (hash(hash(step) % 3000), [1.0, 1.0, -1.5][step as usize % 3]);
            tally.add(key, amount);
            let count: &mut f32 = map.entry(key).or_default();
            *count = (*count + amount).max(0.0);
        }
        assert!(map.iter().all(|(&key, &count)| tally.get(key) == count));
        assert!((3000..6000).all(|unseen| tally.get(hash(unseen)) == 0.0));
    }

    #[test]
    fn once_full_it_forgets_only_what_was_written_longest_ago() {
        let (mut tally, on_one_line) = (Tally::default(), |number: u64| number << 48);
        for number in 2..100 {
            tally.add(on_one_line(1), 1.0);
            tally.add(on_one_line(number), 1.0);
        }
        assert_eq!([1, 2, 99].map(|number| tally.get(on_one_line(number))), [98.0, 0.0, 1.0]);
        assert_eq!(tally.0.len(), MOST_LINES);
    }
}
