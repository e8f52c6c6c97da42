//! A map of bounded size, which forgets what has not been written for longest.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// It holds two generations of `SIZE` entries. When the young one fills, the old one goes.
#[derive(Serialize, Deserialize)]
pub struct Recent<V, const SIZE: usize> {
    young: FxHashMap<u64, V>,
    old: FxHashMap<u64, V>,
}

impl<V, const SIZE: usize> Default for Recent<V, SIZE> {
    fn default() -> Self {
        Self { young: FxHashMap::default(), old: FxHashMap::default() }
    }
}

impl<V, const SIZE: usize> Recent<V, SIZE> {
    pub fn get(&self, key: u64) -> Option<&V> {
        self.young.get(&key).or_else(|| self.old.get(&key))
    }

    pub fn take(&mut self, key: u64) -> Option<V> {
        self.young.remove(&key).or_else(|| self.old.remove(&key))
    }

    pub fn insert(&mut self, key: u64, value: V) {
        if self.young.len() >= SIZE {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(key, value);
    }
}
