//! The tree: one arena, with a root for each (seed, rule) pair.
//!
//! A node stands for a prefix of edits. The edits themselves stay in Python.
//!
//! Selection is UCB with progressive widening. With `n` visits a node may have `1 + 3·ln(1 + n)`
//! children. At that width, selection descends to the child with the highest
//!
//! ```text
//! best logit below it + spread · sqrt( ln(1 + n) / visits of the child )
//! ```
//!
//! Calls in flight count as visits, in this bound and in allocation, and never as results. So
//! parallel asks spread out.

use serde::{Deserialize, Serialize};

const NONE: u32 = u32::MAX;
/// Attempts in a row that may make nothing new before a node is given up. A root gets more,
/// since its later attempts are blind ones that sweep up a small space.
const ROOT_MISSES: u8 = 48;
const MISSES: u8 = 4;

#[derive(Clone, Serialize, Deserialize)]
pub struct Node {
    pub parent: u32,
    first_child: u32,
    next_sibling: u32,
    /// A hash of the step from the parent, so that the same step leads to the same child.
    step: u32,
    pub visits: u32,
    /// Open tickets at or below this node.
    pub pending: u32,
    /// The highest logit of failure seen at or below this node.
    pub best: f32,
    /// Attempts in a row that made nothing new here.
    pub misses: u8,
    /// Nothing more can be made at or below this node.
    pub closed: bool,
}

const _: () = assert!(size_of::<Node>() == 32);

impl Node {
    fn new(parent: u32, next_sibling: u32, step: u32, closed: bool) -> Self {
        let (visits, pending, misses) = (0, 0, 0);
        let (first_child, best) = (NONE, f32::NEG_INFINITY);
        Self { parent, first_child, next_sibling, step, visits, pending, best, misses, closed }
    }

    fn is_spent(&self) -> bool {
        self.misses >= if self.parent == NONE { ROOT_MISSES } else { MISSES }
    }

    pub fn effort(&self) -> f32 {
        (self.visits + self.pending) as f32
    }
}

#[derive(Serialize, Deserialize)]
pub struct Tree(Vec<Node>);

impl Tree {
    /// The roots take the ids `0..roots`.
    pub fn new(roots: u32) -> Self {
        Self(vec![Node::new(NONE, NONE, 0, false); roots as usize])
    }

    pub fn len(&self) -> u32 {
        self.0.len() as u32
    }

    pub fn node(&self, id: u32) -> &Node {
        &self.0[id as usize]
    }

    pub fn node_mut(&mut self, id: u32) -> &mut Node {
        &mut self.0[id as usize]
    }

    pub fn children(&self, id: u32) -> impl Iterator<Item = u32> {
        let some = |id: u32| (id != NONE).then_some(id);
        std::iter::successors(some(self.node(id).first_child), move |&child| {
            some(self.node(child).next_sibling)
        })
    }

    /// The child that `step` leads to, made if it is new.
    pub fn expand(&mut self, parent: u32, step: u32, closed: bool) -> u32 {
        if let Some(child) = self.children(parent).find(|&child| self.node(child).step == step) {
            return child;
        }
        let child = self.len();
        let sibling = std::mem::replace(&mut self.node_mut(parent).first_child, child);
        self.0.push(Node::new(parent, sibling, step, closed));
        child
    }

    /// The node to expand next. `spread` is the size of a typical change in the rule's logit.
    /// Only steps whose logit has reached `least` are built on, while their parent has more to offer.
    pub fn descend(&self, mut id: u32, spread: f32, widening: f32, least: f32) -> u32 {
        loop {
            let node = self.node(id);
            let width = 1.0 + widening * node.effort().ln_1p();
            let reach = spread * node.effort().ln_1p().sqrt();
            let (mut children, mut choice, mut highest) = (0.0, NONE, f32::NEG_INFINITY);
            for child_id in self.children(id) {
                let child = self.node(child_id);
                // A step that failed, or got no verdict, is not built on and takes up no width.
                if child.closed || (child.pending == 0 && child.best == f32::NEG_INFINITY) {
                    continue;
                }
                children += 1.0;
                // A step with no result yet is not built on: its reply may be what comes next.
                let bound = child.best + reach / child.effort().max(1.0).sqrt();
                if bound > highest && (child.best >= least || node.is_spent()) {
                    (choice, highest) = (child_id, bound);
                }
            }
            if choice == NONE || (children + 1.0 <= width && !node.is_spent()) {
                return id;
            }
            id = choice;
        }
    }

    /// Records an attempt at `id` that made nothing new, and closes what has nothing left.
    pub fn miss(&mut self, mut id: u32) {
        let node = self.node_mut(id);
        node.misses = node.misses.saturating_add(1);
        while id != NONE && self.node(id).is_spent() {
            let is_live = |child: &Node| !child.closed && child.best > f32::NEG_INFINITY;
            if self.children(id).any(|child| is_live(self.node(child))) {
                return;
            }
            self.node_mut(id).closed = true;
            id = self.node(id).parent;
        }
    }

    /// Applies `change` from `id` up to its root.
    pub fn back_up(&mut self, mut id: u32, mut change: impl FnMut(&mut Node)) {
        while id != NONE {
            change(self.node_mut(id));
            id = self.node(id).parent;
        }
    }

    pub fn root(&self, mut id: u32) -> u32 {
        while self.node(id).parent != NONE {
            id = self.node(id).parent;
        }
        id
    }
}
