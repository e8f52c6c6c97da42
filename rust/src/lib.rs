//! The search core: a synchronous state machine with no I/O, clock, threads or text.
//!
//! UCT pays one call for each new node, and most of its nodes are shallow. A case with one edit
//! rarely fails, so UCT loses to stacking four edits blind. fissure keeps MCTS's four steps and
//! changes what is paid for:
//!
//! 1. Allocate: pick the (seed, rule) pair whose next call is likeliest to find a new failure.
//! 2. Select a node of that pair's tree.
//! 3. Expand and roll out to `max_edits` edits, guided by a model of what each edit does.
//! 4. Make one call, at the end, and teach its result to all three.
//!
//! The small example is recovered afterwards.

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
mod learning;
mod ledger;
mod lesson;
mod odds;
mod pairs;
mod queue;
mod ranges;
mod recent;
mod rollout;
mod search;
mod select;
mod tally;
mod tree;
mod tuning;

pub use cache::{Digest, digest};
pub use effects::features;
pub use facts::Facts;
pub use learning::{Node, Question, learn};
pub use ledger::{Atom, Column, Ledger, Term};
pub use lesson::Score;
pub use pairs::Mark;
pub use rollout::{Moves, Place, Room};
pub use search::{Error, Opening, Search, Step};
pub use tuning::Tuning;
