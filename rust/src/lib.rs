//! The search core: a synchronous state machine with no I/O, clock, threads or text.
//!
//! `docs/search.md` derives the algorithm.

#![forbid(unsafe_code)]

mod appeal;
#[cfg(feature = "python")]
mod bindings;
mod cache;
mod causes;
mod covariance;
mod coverage;
mod effects;
mod facts;
mod hazard;
mod lesson;
mod pairs;
mod queue;
mod recent;
mod rollout;
mod search;
mod select;
mod tree;
mod tuning;

pub use cache::{Digest, digest};
pub use effects::features;
pub use facts::Facts;
pub use lesson::Score;
pub use pairs::Mark;
pub use rollout::{Moves, Place, Room};
pub use search::{Error, Opening, Search, Step};
pub use tuning::Tuning;
