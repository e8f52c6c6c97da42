//! The tree of causes, grown over the ledger for one kind of wrong reply.
//!
//! The root is every sample, and a child adds one term. A node holds its counts, and its *odds*:
//! the evidence that it fails more than the rest (`odds.rs`), less the cost of its terms. So a
//! cause is as general as the passes allow, and no more exact than the failures demand.
//!
//! The best nodes of each level are expanded, and the best of all is then improved one term at a
//! time. Its samples are set aside, and the rest are explained in the same way.

use rustc_hash::FxHashMap;

use crate::ledger::{COUNTED, Ledger, Rows, Term};
use crate::odds::{Counts, Odds};
use crate::ranges::Line;

/// The nodes of a level that are expanded. A wider beam found no more on the tuning apps.
const BEAM: usize = 5;
/// Improving a node ends long before this many steps.
const MOST_STEPS: usize = 8;
const MOST_CAUSES: usize = 64;

#[derive(Clone, Debug)]
pub struct Node {
    pub terms: Vec<Term>,
    pub counts: Counts,
    pub odds: f64,
    cost: f64,
    /// For each range, in the order of the terms: where each of its ends may lie.
    pub doubts: Vec<[(f64, f64); 2]>,
}

/// What is to be explained, and what is known of it beside the ledger.
#[derive(Default)]
pub struct Question {
    /// The atoms of the samples that count: those that passed, and those that failed in this way.
    pub passing: Vec<u32>,
    pub failing: Vec<u32>,
    /// Those of all failures. One of another kind may hide this one, but it does end a range.
    pub any_failing: Vec<u32>,
    /// Where several rules share the wrong reply: the atoms of unedited seeds, and of those rules.
    /// What most seeds have is a cause only under one rule. Else it would say nothing but that
    /// the app gives its usual answer too often, and would hide each rule's own bug.
    pub unedited: Vec<u32>,
    pub rules: Vec<u32>,
    /// Causes to weigh in any case, each with the most that it costs and an amount taken off.
    pub offers: Vec<(Vec<Term>, f64, f64)>,
    pub refuted: Vec<Vec<Term>>,
    /// The share of the app's causes that are expected to fail always.
    pub sure: f64,
    /// The app goes wrong in several ways, so that two causes of this one may well be one fault.
    pub telling: bool,
    /// The lowest odds that are of interest, and the most terms in a cause that is not offered.
    pub least: f64,
    pub depth: usize,
}

struct Tree<'a> {
    ledger: &'a Ledger,
    question: &'a Question,
    odds: &'a Odds,
    failing: &'a Rows,
    rows: Rows,
    all: Counts,
}

pub fn learn(ledger: &Ledger, question: &Question) -> Vec<Node> {
    let odds = &Odds::new(ledger.samples.len());
    let failing = &ledger.any_of(&question.failing);
    let every = &ledger.any_of(&question.passing) | failing;
    let beside = |others: &mut dyn Iterator<Item = &Node>| {
        let mut rows = every.clone();
        others.for_each(|other| rows.difference_with(&ledger.within(&rows, &other.terms)));
        let all = (rows.intersection_count(failing) as u32, rows.count_ones(..) as u32);
        Tree { ledger, question, odds, failing, rows, all }
    };
    let mut causes: Vec<Node> = Vec::new();
    while causes.len() < MOST_CAUSES {
        let Some(best) = beside(&mut causes.iter()).best() else { break };
        causes.push(best);
    }
    // The first were chosen while the later ones' failures still passed for background.
    let mut at = 0;
    while at < causes.len() {
        let others =
            causes.iter().enumerate().filter(|&(n, other)| n < at || (n > at && other.odds > 0.0));
        let tree = beside(&mut others.map(|(_, other)| other));
        let mut node = tree.improved(tree.node(causes[at].terms.clone()));
        if node.odds < question.least || causes[..at].iter().any(|c| c.terms == node.terms) {
            causes.remove(at);
            continue;
        }
        node.doubts = tree.doubts(&node);
        causes[at] = node;
        at += 1;
    }
    causes
}

fn with(terms: &[Term], term: Term) -> Vec<Term> {
    let mut terms = [terms, &[term]].concat();
    terms.sort_by(|a, b| a.partial_cmp(b).expect("no end is NaN"));
    terms
}

fn without(terms: &[Term], at: usize) -> Vec<Term> {
    [&terms[..at], &terms[at + 1..]].concat()
}

fn top(mut nodes: Vec<Node>, count: usize) -> Vec<Node> {
    nodes.sort_by(|a, b| b.odds.total_cmp(&a.odds));
    let mut kept: Vec<Node> = Vec::new();
    for node in nodes.into_iter().filter(|node| node.odds.is_finite()) {
        // The aspects of one edit often hold for the very same samples.
        if kept.len() < count && kept.iter().all(|other| other.counts != node.counts) {
            kept.push(node);
        }
    }
    kept
}

impl Tree<'_> {
    fn evidence(&self, inside: Counts) -> f64 {
        self.odds.of(inside, self.all, self.question.sure)
    }

    fn line(&self, column: u32, rows: &Rows) -> Line<'_> {
        let (ledger, at) = (self.ledger, column as usize);
        Line::new(&ledger.columns[at], &ledger.numbers[at], rows, self.failing)
    }

    fn scored(&self, terms: Vec<Term>, counts: Counts, cost: f64) -> Node {
        let offers = self.question.offers.iter().filter(|offer| offer.0 == terms);
        let (most, off) = offers.fold((cost, 0.0), |(a, b), o| (o.1.min(a), o.2.max(b)));
        let paid = most - off;
        let is_out = terms.is_empty() || self.question.refuted.contains(&terms);
        let odds = if is_out { f64::NEG_INFINITY } else { self.evidence(counts) - paid };
        Node { terms, counts, odds, cost, doubts: Vec::new() }
    }

    fn node(&self, terms: Vec<Term>) -> Node {
        let cost_of = |(at, term): (usize, &Term)| match *term {
            Term::AnyOf(ref atoms) => {
                let atoms = atoms.iter().map(|&atom| self.ledger.atoms[atom as usize]);
                let first = atoms.clone().map(|a| a.cost - a.beside).fold(f64::MAX, f64::min);
                first + atoms.map(|atom| atom.beside).sum::<f64>()
            }
            Term::Range(column, low, high) => {
                let rows = self.ledger.within(&self.rows, &without(&terms, at));
                self.line(column, &rows).cost(low, high)
            }
        };
        let cost = terms.iter().enumerate().map(cost_of).sum();
        let rows = self.ledger.within(&self.rows, &terms);
        let counts = (rows.intersection_count(self.failing) as u32, rows.count_ones(..) as u32);
        let node = self.scored(terms, counts, cost);
        if self.is_usual(&node.terms) { Node { odds: f64::NEG_INFINITY, ..node } } else { node }
    }

    fn is_usual(&self, terms: &[Term]) -> bool {
        let Question { unedited, rules, .. } = self.question;
        let is_rule = |term: &Term| matches!(term, Term::AnyOf(atoms) if rules.contains(&atoms[0]));
        let seeds = self.ledger.any_of(unedited);
        !(terms.is_empty() || unedited.is_empty() || terms.iter().any(is_rule))
            && 2 * self.ledger.within(&seeds, terms).count_ones(..) > seeds.count_ones(..)
    }

    /// The atoms that failures among `rows` have, on edits that `terms` do not already stand for.
    fn suspects(&self, terms: &[Term], rows: &Rows, of_any: bool) -> Vec<u32> {
        let is_named = |atom: &u32| {
            terms.iter().any(|term| matches!(term, Term::AnyOf(atoms) if atoms.contains(atom)))
        };
        let mut found = FxHashMap::default();
        for sample in rows.intersection(self.failing).map(|row| &self.ledger.samples[row]) {
            let named =
                sample.iter().filter(|(atom, edit)| (1..COUNTED).contains(edit) && is_named(atom));
            let used: Vec<u8> = named.map(|&(_, edit)| edit).collect();
            for &(atom, edit) in sample.iter().filter(|each| of_any || each.1 != COUNTED) {
                if self.ledger.atoms[atom as usize].cost.is_finite() && !is_named(&atom) {
                    *found.entry(atom).or_insert(true) &= !used.contains(&edit);
                }
            }
        }
        let mut atoms: Vec<u32> = found.into_iter().filter(|f| f.1).map(|f| f.0).collect();
        atoms.sort_unstable();
        atoms
    }

    /// The best few nodes that add one term to `parent`.
    fn children(&self, parent: &Node) -> Vec<Node> {
        let (ledger, terms) = (self.ledger, &parent.terms);
        let columns = || terms.iter().filter_map(Term::column);
        if columns().any(|column| ledger.columns[column as usize].is_length) {
            return Vec::new();
        }
        let rows = ledger.within(&self.rows, terms);
        let failing = &rows & self.failing;
        let mut options = Vec::new();
        for atom in self.suspects(terms, &rows, false) {
            let count = |rows: &Rows| rows.intersection_count(ledger.holders(atom)) as u32;
            let (counts, cost) =
                ((count(&failing), count(&rows)), ledger.atoms[atom as usize].cost);
            options.push((self.evidence(counts) - cost, atom, counts, cost));
        }
        options.sort_by(|a, b| b.0.total_cmp(&a.0));
        options.truncate(4 * BEAM);
        let child = |term, counts, cost| self.scored(with(terms, term), counts, parent.cost + cost);
        let mut children: Vec<Node> =
            options.iter().map(|o| child(Term::AnyOf(vec![o.1]), o.2, o.3)).collect();
        for (at, column) in (0..).zip(&ledger.columns) {
            let is_free =
                columns().all(|used| used != at) && (terms.is_empty() || !column.is_length);
            let best = is_free.then(|| self.line(at, &rows).best(|counts| self.evidence(counts)));
            if let Some((low, high, counts, cost)) = best.flatten() {
                children.push(child(Term::Range(at, low, high), counts, cost));
            }
        }
        children
    }

    /// The nodes in which the term `at` allows one atom more, or one fewer.
    fn siblings(&self, node: &Node, at: usize, rest: &[Term]) -> Vec<Node> {
        let is_plain = |term: &Term| !matches!(term, Term::AnyOf(atoms) if atoms.len() > 1);
        let Term::AnyOf(atoms) = &node.terms[at] else { return Vec::new() };
        let first = self.ledger.atoms[atoms[0] as usize];
        let mut rows = self.ledger.within(&self.rows, rest);
        rows.difference_with(&self.ledger.any_of(atoms));
        let mut changed = self.suspects(rest, &rows, true);
        changed.retain(|&atom| self.ledger.atoms[atom as usize].family == first.family);
        changed.retain(|_| first.beside.is_finite() && rest.iter().all(is_plain));
        changed.extend(atoms.iter().filter(|_| atoms.len() > 1));
        let toggled = |atom: u32| {
            let mut others: Vec<u32> = atoms.iter().copied().filter(|&a| a != atom).collect();
            others.extend((others.len() == atoms.len()).then_some(atom));
            others.sort_unstable();
            let kin = |atom: &u32| self.ledger.atoms[*atom as usize].kin;
            let are_kin = others.iter().all(|atom| kin(atom) == kin(&others[0]));
            let is_one =
                others.len() == 1 || (are_kin && (first.kin == 0 || self.question.telling));
            let node = self.node(with(rest, Term::AnyOf(others)));
            let is_soft = self.question.sure < 0.5 && node.counts.0 < node.counts.1;
            (is_one || is_soft).then_some(node)
        };
        changed.into_iter().filter_map(toggled).collect()
    }

    fn improved(&self, mut node: Node) -> Node {
        for _ in 0..if self.question.depth > 0 { MOST_STEPS } else { 0 } {
            let mut near = Vec::new();
            if node.terms.len() < self.question.depth {
                near = self.children(&node);
            }
            for at in 0..node.terms.len() {
                let parent = self.node(without(&node.terms, at));
                near.extend(self.siblings(&node, at, &parent.terms));
                near.extend(self.children(&parent));
                near.push(parent);
            }
            // A range's cost depends on the other terms, so the best few are priced anew.
            let priced = top(near, 3).into_iter().map(|near| self.node(near.terms)).collect();
            match top(priced, 1).pop().filter(|best| best.odds > node.odds + 1e-9) {
                Some(best) => node = best,
                None => break,
            }
        }
        node
    }

    fn best(&self) -> Option<Node> {
        if self.all.0 == 0 {
            return None;
        }
        let (mut level, mut seen) = (vec![self.node(Vec::new())], Vec::new());
        for _ in 0..self.question.depth.min(2) {
            level = top(level.iter().flat_map(|node| self.children(node)).collect(), BEAM);
            seen.extend(level.iter().take(2).map(|node| self.node(node.terms.clone())));
        }
        seen.extend(self.question.offers.iter().map(|offer| self.node(offer.0.clone())));
        let improved = top(seen, 2).into_iter().map(|node| self.improved(node));
        top(improved.collect(), 1).pop().filter(|best| best.odds >= self.question.least)
    }

    fn doubts(&self, Node { terms, counts, .. }: &Node) -> Vec<[(f64, f64); 2]> {
        let mut rows = self.ledger.any_of(&self.question.any_failing);
        rows.union_with(&self.ledger.any_of(&self.question.passing));
        let failing = self.failing & &self.rows;
        let is_sharp = counts.0 == counts.1 && self.question.sure >= 0.5;
        let of = |(at, term): (usize, &Term)| {
            let &Term::Range(column, low, high) = term else { return None };
            let (ledger, of) = (self.ledger, column as usize);
            let rows = ledger.within(&rows, &without(terms, at));
            let line = Line::new(&ledger.columns[of], &ledger.numbers[of], &rows, &failing);
            Some(line.doubts(low, high, is_sharp, |counts| self.evidence(counts)))
        };
        terms.iter().enumerate().filter_map(of).collect()
    }
}

impl Term {
    fn column(&self) -> Option<u32> {
        if let Self::Range(column, ..) = *self { Some(column) } else { None }
    }
}
