//! What is stored of a search: its journal's events, and the facts of its snapshot.
//!
//! No change to the engine touches these. Add variants at the end, and change nothing else.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::search::{Error, damaged};

/// 96 bits: among a billion cases, the chance of any collision is below one in 10^11.
pub type Digest = [u32; 3];

/// The digest of a case's exact bytes, under its seed.
pub fn digest(seed: u32, case: &[u8]) -> Digest {
    let hash = xxh3_128_with_seed(case, u64::from(seed));
    [hash as u32, (hash >> 32) as u32, (hash >> 64) as u32]
}

/// One rule's verdict on a candidate.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Score {
    pub rule: u32,
    pub score: Option<f64>,
    pub failed: bool,
}

/// What a caller can say about a pair.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Mark {
    /// Its failure did not reproduce.
    Reopen,
    /// No more calls are to be spent on it.
    Retire,
    /// It has nothing to try until costly edits arrive.
    Park,
    /// It has new things to try.
    Wake,
}

/// The part of a candidate that joins the tree. `last`, which only older releases set, says that
/// nothing can follow it.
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

#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub issued: u64,
    pub seeds_opened: u32,
    /// Every case that has been handed out.
    pub digests: Vec<Digest>,
    pub pairs: Vec<Standing>,
    /// Each open ticket with its pair, and its features unless it is an unchanged seed.
    pub tickets: Vec<(u64, u32, Option<Vec<u64>>)>,
    /// The latest results, oldest first, to learn from again.
    pub results: VecDeque<Told>,
}

#[derive(Serialize, Deserialize)]
pub struct Standing {
    pub calls: u32,
    pub baseline: Option<f32>,
    pub ready: bool,
    pub broken: bool,
    pub retired: bool,
    /// Nothing new was left to try.
    pub spent: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Told {
    pub seed: u32,
    pub features: Vec<u64>,
    pub scores: Vec<Score>,
}

impl Facts {
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("writing to memory cannot fail")
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        postcard::from_bytes(bytes).map_err(damaged)
    }

    /// A version 1 snapshot is a dump of that release's engine, and holds no results.
    pub fn from_version_1(bytes: &[u8]) -> Result<Self, Error> {
        let (nodes, (pairs, ..), _, digests, tickets, issued, seeds_opened): version_1::Search =
            postcard::from_bytes(bytes).map_err(damaged)?;
        // A parent comes before its children, and a root's is past the end.
        let root = |mut node: u32| {
            while let Some(parent) = nodes.get(node as usize).map(|n| n.0).filter(|&p| p < node) {
                node = parent;
            }
            node
        };
        let standing = |(pair, root): (&version_1::Pair, &version_1::Node)| {
            let (&(baseline, _, ready, broken, retired, _), &(_, _, calls, .., spent)) =
                (pair, root);
            Standing { calls, baseline, ready, broken, retired, spent }
        };
        Ok(Self {
            issued,
            seeds_opened,
            digests,
            pairs: pairs.iter().zip(&nodes).map(standing).collect(),
            tickets: tickets.into_iter().map(|(id, (node, f, _))| (id, root(node), f)).collect(),
            results: VecDeque::new(),
        })
    }
}

/// The layout of that dump, frozen. Postcard stores a struct as a tuple, and a map as a list.
mod version_1 {
    pub type Search = (Vec<Node>, Pairs, Effects, Vec<[u32; 3]>, Vec<(u64, Ticket)>, u64, u32);
    /// Parent, links, visits, pending, best, misses, closed.
    pub type Node = (u32, [u32; 3], u32, u32, f32, u8, bool);
    /// Baseline, nearest, ready, broken, retired, parked.
    pub type Pair = (Option<f32>, Option<f32>, bool, bool, bool, bool);
    type Pairs = (Vec<Pair>, Vec<Rule>, Vec<f32>, [Vec<u32>; 4]);
    type Rule = (bool, [f32; 2], [f64; 2], [Terms; 7], [u64; 2], Vec<(f32, u32)>, Vec<u32>);
    type Effects = ([Vec<(u64, [f32; 2])>; 2], [Vec<(u64, Vec<Trial>)>; 2]);
    type Trial = (Vec<u64>, [f32; 2]);
    /// Node, features, terms.
    type Ticket = (u32, Option<Vec<u64>>, Option<Terms>);
    type Terms = [f32; 5];
}
