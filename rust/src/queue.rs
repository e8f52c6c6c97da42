//! Picking among many pairs without scanning them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

const ABSENT: u32 = u32::MAX;

/// The items `0..n` by a priority that can change. The lower item wins a tie.
#[derive(Serialize, Deserialize)]
pub struct Heap {
    ranked: BTreeSet<(i32, Reverse<u32>)>,
    ranks: Vec<Option<i32>>,
}

impl Heap {
    pub fn new(items: u32) -> Self {
        Self { ranked: BTreeSet::new(), ranks: vec![None; items as usize] }
    }

    pub fn top(&self) -> Option<u32> {
        self.ranked.last().map(|&(_, Reverse(item))| item)
    }

    /// Gives `item` a priority, or with None takes it out.
    pub fn set(&mut self, item: u32, priority: Option<f32>) {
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
pub struct Bag {
    items: Vec<u32>,
    places: Vec<u32>,
}

impl Bag {
    pub fn new(items: u32) -> Self {
        Self { items: Vec::new(), places: vec![ABSENT; items as usize] }
    }

    pub fn set(&mut self, item: u32, present: bool) {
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

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn draw(&self, rng: &mut impl Rng) -> Option<u32> {
        (!self.is_empty()).then(|| self.items[rng.random_range(0..self.items.len())])
    }
}
