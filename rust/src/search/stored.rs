//! A search into its journal and snapshot, and back.

use super::{Error, Search, damaged, ensure};
use crate::facts::{Facts, Standing, Told};
use crate::pairs::Pair;

impl Search {
    /// Starts keeping events, and takes those kept since the last call.
    pub fn take_journal(&mut self) -> Vec<u8> {
        self.journal.replace(Vec::new()).unwrap_or_default()
    }

    /// Applies recorded events. It never selects, so tuning cannot break a stored run.
    pub fn replay(&mut self, mut journal: &[u8]) -> Result<(), Error> {
        while !journal.is_empty() {
            let (event, rest) = postcard::take_from_bytes(journal).map_err(damaged)?;
            self.apply(event)?;
            journal = rest;
        }
        Ok(())
    }

    pub fn facts(&self) -> Facts {
        let standing = |id| {
            let (pair, root) = (self.pairs.get(id).0, self.tree.node(id));
            let &Pair { baseline, ready, broken, retired, .. } = pair;
            Standing { calls: root.visits, baseline, ready, broken, retired, spent: root.closed }
        };
        let ticket = |(id, pair, _)| (id, pair, self.tickets[&id].features.clone());
        let mut digests = Vec::from_iter(self.seen.iter().copied());
        digests.sort_unstable();
        Facts {
            issued: self.issued,
            seeds_opened: self.seeds_opened,
            digests,
            pairs: (0..self.pairs.len()).map(standing).collect(),
            tickets: self.open_tickets().into_iter().map(ticket).collect(),
            results: self.results.clone(),
        }
    }

    /// The rest of the state, which only this build can read.
    pub fn cache(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("writing to memory cannot fail")
    }

    /// The caller vouches, by a checksum and a stamp, that this build's `cache` wrote the bytes.
    pub fn restore(facts: Facts, cache: &[u8]) -> Result<Self, Error> {
        let cached: Self = postcard::from_bytes(cache).map_err(damaged)?;
        Ok(Self { seen: facts.digests.into_iter().collect(), results: facts.results, ..cached })
    }

    /// Brings a new search up to `facts`. Its trees start again from their roots.
    pub fn adopt(&mut self, facts: Facts) -> Result<(), Error> {
        let (pairs, rules) = (self.pairs.len(), self.pairs.rules());
        let known = |told: &Told| {
            told.seed < pairs / rules && told.scores.iter().all(|score| score.rule < rules)
        };
        let fits = facts.pairs.len() == pairs as usize
            && facts.tickets.iter().all(|&(_, pair, _)| pair < pairs)
            && facts.results.iter().all(known);
        ensure(fits && self.issued == 0, || "the stored search is another one".into())?;
        for (id, standing) in (0..).zip(&facts.pairs) {
            let pair = self.pairs.get_mut(id).0;
            (pair.baseline, pair.nearest) = (standing.baseline, standing.baseline);
        }
        for Told { seed, features, scores } in &facts.results {
            if scores.iter().any(|score| !score.failed) {
                self.known.count(*seed, features, 1.0);
            }
            for &score in scores {
                self.learn(seed * rules + score.rule, Some(features), score);
            }
        }
        for (id, Standing { calls, ready, broken, retired, spent, .. }) in (0..).zip(facts.pairs) {
            let (pair, root) = (self.pairs.get_mut(id).0, self.tree.node_mut(id));
            (pair.ready, pair.broken, pair.retired) = (ready, broken, retired);
            (root.visits, root.closed) = (calls, spent);
            self.refresh(id);
        }
        for (id, pair, features) in facts.tickets {
            self.issued = id;
            self.issue(pair, features);
        }
        (self.issued, self.seeds_opened) = (facts.issued, facts.seeds_opened);
        (self.seen, self.results) = (facts.digests.into_iter().collect(), facts.results);
        Ok(())
    }
}
