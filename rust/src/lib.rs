//! The search core: a synchronous state machine with no I/O, clock, threads or text.
//!
//! `docs/search.md` derives the algorithm.

#![forbid(unsafe_code)]

#[cfg(feature = "python")]
mod bindings;
mod cache;
mod effects;
mod hazard;
mod pairs;
mod queue;
mod rollout;
mod search;
mod select;
mod tree;
mod tuning;

pub use cache::{Digest, digest};
pub use effects::features;
pub use pairs::Mark;
pub use rollout::{Moves, Place, Room};
pub use search::{Error, Opening, Score, Search, Step};
pub use tuning::Tuning;
