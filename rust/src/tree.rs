//! The tree: one arena, with a root for each (seed, rule) pair.
//!
//! A node stands for a prefix of edits. The edits themselves stay in Python.

use serde::{Deserialize, Serialize};

pub const NONE: u32 = u32::MAX;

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

    /// Work in flight counts as effort, so that parallel asks spread out. It never counts as value.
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

    /// Applies `change` from `id` up to its root.
    pub fn back_up(&mut self, mut id: u32, mut change: impl FnMut(&mut Node)) {
        loop {
            let node = self.node_mut(id);
            change(node);
            if node.parent == NONE {
                return;
            }
            id = node.parent;
        }
    }

    pub fn root(&self, mut id: u32) -> u32 {
        while self.node(id).parent != NONE {
            id = self.node(id).parent;
        }
        id
    }
}
