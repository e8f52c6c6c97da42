//! What a journal holds. Run files store these: add variants at the end, and change none.

use serde::{Deserialize, Serialize};

use crate::cache::Digest;
use crate::lesson::Score;
use crate::pairs::Mark;

/// The part of a candidate that joins the tree. `last` says that nothing can follow it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Step {
    pub key: u32,
    pub last: bool,
}

/// A candidate, made at `node`.
#[derive(Serialize, Deserialize)]
pub struct Opening {
    pub node: u32,
    pub step: Option<Step>,
    pub digest: Digest,
    pub features: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    OpenSeed(Digest),
    Open(Opening),
    Tell(u64, Vec<Score>),
    Mark(u32, Mark),
    /// This ticket's failures are nothing new.
    Familiar(u64),
}
