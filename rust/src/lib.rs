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
//!
//! One set of constants serves every task, and stored state depends on none of them.
//! These were measured, and earned no place:
//!
//! - A fixed priority, `0.55·(best logit) − ln(1 + calls)`: too greedy where confidence is low
//!   without being wrong; the fitted chance broke about a tenth more seeds.
//! - A full covariance between the shared general effects: no gain, once added text had a prior.
//! - Separate effects for each stage that a pair has reached: no gain, even on the staged guard.
//! - Effects for two causes together, sampled below a node: a loss on the staged guard.
//! - Isolating every failure of a classifier: twice the calls went on isolating, and fewer routes
//!   were found.
//! - Letting variances drift back up: no gain.
//! - Wider samples as a pair resists, or in a quarter of rollouts: less gain than the bonus for
//!   untried kinds.

#![forbid(unsafe_code)]

mod appeal;
#[cfg(feature = "python")]
mod bindings;
mod covariance;
mod effects;
mod facts;
mod hazard;
mod learning;
mod ledger;
mod lesson;
mod odds;
mod pairs;
mod ranges;
mod rollout;
mod search;
mod tally;
mod tree;

pub use effects::features;
pub use facts::{Digest, Facts, Mark, Opening, Score, Step, digest};
pub use learning::{Node, Question, learn};
pub use ledger::{Atom, Column, Ledger, Term};
pub use rollout::{Moves, Place, Room};
pub use search::{Error, Search};
