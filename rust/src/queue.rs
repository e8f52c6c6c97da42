//! Picking among many pairs without scanning them.

use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

const ABSENT: u32 = u32::MAX;

/// A max-heap over the items `0..n` whose priorities can change. The lower item wins a tie.
#[derive(Serialize, Deserialize)]
pub struct Heap {
    entries: Vec<(f32, u32)>,
    places: Vec<u32>,
}

impl Heap {
    pub fn new(items: u32) -> Self {
        Self { entries: Vec::new(), places: vec![ABSENT; items as usize] }
    }

    pub fn top(&self) -> Option<u32> {
        self.entries.first().map(|&(_, item)| item)
    }

    /// Gives `item` a priority, or with None takes it out.
    pub fn set(&mut self, item: u32, priority: Option<f32>) {
        match (self.places[item as usize], priority) {
            (ABSENT, None) => {}
            (ABSENT, Some(priority)) => {
                self.entries.push((priority, item));
                self.settle(self.entries.len() - 1, (priority, item));
            }
            (place, Some(priority)) => self.settle(place as usize, (priority, item)),
            (place, None) => {
                self.places[item as usize] = ABSENT;
                if let Some(last) = self.entries.pop().filter(|last| last.1 != item) {
                    self.settle(place as usize, last);
                }
            }
        }
    }

    fn settle(&mut self, mut place: usize, entry: (f32, u32)) {
        let above = |a: (f32, u32), b: (f32, u32)| a.0 > b.0 || (a.0 == b.0 && a.1 < b.1);
        while place > 0 && above(entry, self.entries[(place - 1) / 2]) {
            self.put(place, self.entries[(place - 1) / 2]);
            place = (place - 1) / 2;
        }
        while let Some(&left) = self.entries.get(2 * place + 1) {
            let right = self.entries.get(2 * place + 2).filter(|&&right| above(right, left));
            let child = 2 * place + 1 + usize::from(right.is_some());
            if !above(self.entries[child], entry) {
                break;
            }
            self.put(place, self.entries[child]);
            place = child;
        }
        self.put(place, entry);
    }

    fn put(&mut self, place: usize, entry: (f32, u32)) {
        self.entries[place] = entry;
        self.places[entry.1 as usize] = place as u32;
    }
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
