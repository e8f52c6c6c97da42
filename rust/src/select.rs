//! UCB selection with progressive widening, within one pair's tree.
//!
//! A node is a prefix of edits. With `n` visits it may have `1 + 3·ln(1 + n)` children. At that
//! width, selection descends to the child with the highest
//!
//! ```text
//! best logit below it + spread · sqrt( ln(1 + n) / visits of the child )
//! ```
//!
//! Calls in flight count as visits, in this bound and in allocation, and never as results. So
//! parallel asks spread out.

use crate::tree::{NONE, Node, Tree};
use crate::tuning::Tuning;

/// Attempts in a row that may make nothing new before a node is given up. A root gets more,
/// since its later attempts are blind ones that sweep up a small space.
const ROOT_MISSES: u8 = 48;
const MISSES: u8 = 4;

fn is_spent(node: &Node) -> bool {
    node.misses >= if node.parent == NONE { ROOT_MISSES } else { MISSES }
}

/// The node to expand next. `spread` is the size of a typical change in the rule's logit.
/// Only steps whose logit has reached `least` are built on, while their parent has more to offer.
pub fn descend(tree: &Tree, root: u32, spread: f32, least: f32, tuning: &Tuning) -> u32 {
    let mut id = root;
    loop {
        let node = tree.node(id);
        let width = 1.0 + tuning.widening * (node.effort() / tuning.patience).ln_1p();
        let reach = tuning.exploration * spread * node.effort().ln_1p().sqrt();
        let (mut children, mut choice, mut highest) = (0.0, NONE, f32::NEG_INFINITY);
        for child_id in tree.children(id) {
            let child = tree.node(child_id);
            // A step that failed, or got no verdict, is not built on and takes up no width.
            if child.closed || (child.pending == 0 && child.best == f32::NEG_INFINITY) {
                continue;
            }
            children += 1.0;
            // A step with no result yet is not built on: its reply may be what comes next.
            let bound = child.best + reach / child.effort().max(1.0).sqrt();
            if bound > highest && (child.best >= least || is_spent(node)) {
                (choice, highest) = (child_id, bound);
            }
        }
        if choice == NONE || (children + 1.0 <= width && !is_spent(node)) {
            return id;
        }
        id = choice;
    }
}

/// Records an attempt at `id` that made nothing new, and closes what has nothing left.
pub fn miss(tree: &mut Tree, mut id: u32) {
    let node = tree.node_mut(id);
    node.misses = node.misses.saturating_add(1);
    while id != NONE && is_spent(tree.node(id)) {
        let is_live = |child: &Node| !child.closed && child.best > f32::NEG_INFINITY;
        if tree.children(id).any(|child| is_live(tree.node(child))) {
            return;
        }
        tree.node_mut(id).closed = true;
        id = tree.node(id).parent;
    }
}
