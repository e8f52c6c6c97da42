//! The cases that have been handed out, so that none is paid for twice.

use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_128_with_seed;

/// 96 bits: among a billion cases, the chance of any collision is below one in 10^11.
pub type Digest = [u32; 3];

/// The digest of a case's exact bytes, under its seed.
pub fn digest(seed: u32, case: &[u8]) -> Digest {
    let hash = xxh3_128_with_seed(case, u64::from(seed));
    [hash as u32, (hash >> 32) as u32, (hash >> 64) as u32]
}

#[derive(Default)]
pub struct Cache(FxHashSet<Digest>);

impl Cache {
    /// True if the case is new. It is entered at once, so that twins in flight are caught.
    pub fn enter(&mut self, digest: Digest) -> bool {
        self.0.insert(digest)
    }

    pub fn of(digests: Vec<Digest>) -> Self {
        Self(digests.into_iter().collect())
    }

    pub fn sorted(&self) -> Vec<Digest> {
        let mut digests: Vec<_> = self.0.iter().copied().collect();
        digests.sort_unstable();
        digests
    }
}
