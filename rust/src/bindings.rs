//! The Python module `fissure._core`. No other file knows pyo3.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::effects::is_aspect;
use crate::rollout::Traits;
use crate::{Atom, Column, Ledger, Node, Question, Term, learn};
use crate::{Error, Facts, Mark, Opening, Place, Room, Score, Search, Step, digest, features};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        PyValueError::new_err(error.0)
    }
}

type At = (u32, u32, u32, u32);
/// The room that is left, as `Room` in `_search/moves.py` has it.
type Left = (usize, Vec<At>, Vec<PyBackedBytes>, bool, PyBackedBytes);
type Site = (u32, u32, Vec<PyBackedBytes>);

fn places(at: Vec<At>) -> Vec<Place> {
    at.into_iter().map(|(slot, start, end, group)| Place { slot, start, end, group }).collect()
}

/// Aspects alone, with no exact edit or cause before them.
fn aspects(names: &[u8]) -> Vec<u64> {
    features(&[b"\x1f\x1f", names].concat()).filter(|&feature| is_aspect(feature)).collect()
}

/// Whether a move in the places `own` can join those `taken`, with `limit` for its operator.
#[pyfunction]
fn fits(own: Vec<At>, taken: Vec<At>, limit: u32) -> bool {
    let (own, taken) = (places(own), places(taken));
    own.first().is_none_or(|first| first.is_under(limit, &taken))
        && !own.iter().any(|place| place.clashes_with(&taken))
}

/// The facts in the core's part of a version 1 snapshot.
#[pyfunction]
fn facts_of_version_1(snapshot: &[u8]) -> PyResult<Vec<u8>> {
    Ok(Facts::from_version_1(snapshot)?.to_bytes())
}

#[pyclass(module = "fissure._core")]
struct Moves(crate::Moves);

#[pymethods]
impl Moves {
    #[new]
    fn new() -> Self {
        Self(crate::Moves::default())
    }

    fn add(&mut self, at: Vec<At>, traits: Traits, names: &[u8]) {
        self.0.add(&places(at), traits, names);
    }

    /// Adds a move for each choice of each span. A choice's names are completed by its start.
    /// Returns the index of each span's first move.
    fn add_sites(&mut self, slot: u32, group: u32, limit: u32, sites: Vec<Site>) -> Vec<usize> {
        self.0.reserve(sites.iter().map(|(_, _, choices)| choices.len()).sum());
        let mut names = Vec::new();
        let add = |(start, end, choices): Site| {
            let (first, head) = (self.0.count(), start.to_string());
            for choice in choices {
                names.clear();
                names.extend_from_slice(head.as_bytes());
                names.extend_from_slice(&choice);
                self.0.add(&[Place { slot, start, end, group }], (limit, false, None, 0.0), &names);
            }
            first
        };
        sites.into_iter().map(add).collect()
    }

    fn __len__(&self) -> usize {
        self.0.count()
    }

    fn withdraw(&mut self, index: usize) {
        self.0.withdraw(index);
    }
}

#[pyclass(module = "fissure._core")]
struct Core(Search);

#[pymethods]
impl Core {
    #[new]
    fn new(sizes: Vec<u32>, rules: u32, random_seed: u64) -> PyResult<Self> {
        Ok(Self(Search::new(&sizes, rules, random_seed)?))
    }

    fn tune(&mut self, name: &str, value: f32) -> PyResult<()> {
        Ok(self.0.tune(name, value)?)
    }

    fn select(&self) -> Option<(u32, u32)> {
        self.0.select()
    }

    fn draw(&mut self, any: bool) -> Option<u32> {
        self.0.draw(any)
    }

    fn roll_out(&mut self, pair: u32, moves: &Moves, room: Left, heat: f32) -> Vec<u32> {
        let (count, taken, names, allow_whole, wanted) = room;
        let taken = places(taken);
        let causes = names.iter().filter_map(|names| features(names).nth(1)).collect();
        let held = names.iter().flat_map(|names| features(names)).collect();
        let room = Room { count, taken, causes, allow_whole, held, wanted: aspects(&wanted) };
        self.0.roll_out(pair, &moves.0, room, heat)
    }

    fn suspicion(&self, pair: u32, names: Vec<PyBackedBytes>) -> Vec<(f32, f32)> {
        let edits: Vec<_> = names.iter().map(|names| features(names).collect()).collect();
        self.0.suspicion(pair, &edits)
    }

    /// Each cause is its aspects, and the chance that a case with them fails.
    fn avoid(&mut self, causes: Vec<(PyBackedBytes, f32)>) {
        let causes = causes.iter().map(|(names, chance)| (aspects(names), *chance));
        self.0.known.avoid(causes.collect());
    }

    fn is_retired(&self, pair: u32) -> bool {
        self.0.pair(pair).retired
    }

    /// Whether its seed has had its result, and it has not been retired.
    fn is_open(&self, pair: u32) -> bool {
        self.0.pair(pair).ready && !self.is_retired(pair)
    }

    fn familiar(&mut self, ticket: u64) -> PyResult<()> {
        Ok(self.0.familiar(ticket)?)
    }

    fn miss(&mut self, node: u32) {
        self.0.miss(node);
    }

    fn open_seed(&mut self, case: &[u8]) -> PyResult<u64> {
        Ok(self.0.open_seed(digest(self.0.seeds_opened, case))?)
    }

    fn open(
        &mut self,
        seed: u32,
        node: u32,
        step: Option<u32>,
        case: &[u8],
        names: Vec<PyBackedBytes>,
    ) -> PyResult<Option<(u64, u32)>> {
        let step = step.map(|key| Step { key, last: false });
        let features = names.iter().flat_map(|names| features(names)).collect();
        Ok(self.0.open(Opening { node, step, digest: digest(seed, case), features })?)
    }

    fn tell(&mut self, ticket: u64, scores: Vec<(u32, Option<f64>, bool)>) -> PyResult<()> {
        let scores = scores.into_iter().map(|(rule, score, failed)| Score { rule, score, failed });
        Ok(self.0.tell(ticket, scores.collect())?)
    }

    fn mark(&mut self, pair: u32, mark: &str) -> PyResult<()> {
        let mark = match mark {
            "reopen" => Mark::Reopen,
            "retire" => Mark::Retire,
            "park" => Mark::Park,
            "wake" => Mark::Wake,
            _ => return Err(Error(format!("no mark `{mark}`")).into()),
        };
        Ok(self.0.mark(pair, mark)?)
    }

    fn take_journal(&mut self) -> Vec<u8> {
        self.0.take_journal()
    }

    fn replay(&mut self, journal: &[u8]) -> PyResult<()> {
        Ok(self.0.replay(journal)?)
    }

    /// The facts, and the cache.
    fn snapshot(&self) -> (Vec<u8>, Vec<u8>) {
        (self.0.facts().to_bytes(), self.0.cache())
    }

    /// For a new core. The cache is given only if this build wrote it.
    fn restore(&mut self, facts: &[u8], cache: Option<&[u8]>) -> PyResult<()> {
        let facts = Facts::from_bytes(facts)?;
        match cache {
            Some(cache) => self.0 = Search::restore(facts, cache)?,
            None => self.0.adopt(facts)?,
        }
        Ok(())
    }

    fn open_tickets(&self) -> Vec<(u64, u32, bool)> {
        self.0.open_tickets()
    }

    fn describe(&self, node: u32) -> (Option<u32>, u8) {
        self.0.describe(node)
    }

    #[getter]
    fn any_live(&self) -> bool {
        self.0.any_live()
    }

    #[getter]
    fn issued(&self) -> u64 {
        self.0.issued
    }

    #[getter]
    fn seeds_opened(&self) -> u32 {
        self.0.seeds_opened
    }

    #[getter]
    fn nodes(&self) -> u32 {
        self.0.nodes()
    }
}

/// Some atoms, or a column and the two ends of a range. For atoms, the ends are NaN.
type Test = (Vec<u32>, u32, f64, f64);
/// Its terms, counts and odds, and the doubt about each end of each range.
type Learned = (Vec<Test>, (u32, u32), f64, Vec<[(f64, f64); 2]>);

fn terms(tests: Vec<Test>) -> Vec<Term> {
    let term = |(mut atoms, column, low, high): Test| {
        atoms.sort_unstable();
        if low.is_nan() { Term::AnyOf(atoms) } else { Term::Range(column, low, high) }
    };
    let mut terms: Vec<Term> = tests.into_iter().map(term).collect();
    terms.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    terms
}

#[pyclass(module = "fissure._core")]
struct Evidence(Ledger);

#[pymethods]
impl Evidence {
    #[new]
    fn new(columns: Vec<(f64, f64, f64, f64, Vec<f64>, bool)>) -> Self {
        let column = |(cost, low, high, step, edges, is_length)| Column {
            cost,
            low,
            high,
            step,
            edges,
            is_length,
        };
        Self(Ledger::new(columns.into_iter().map(column).collect()))
    }

    fn add_atom(&mut self, cost: f64, family: u32, beside: f64, kin: u32) -> u32 {
        self.0.add_atom(Atom { cost, family, beside, kin })
    }

    fn push(&mut self, atoms: Vec<(u32, u8)>, numbers: Vec<f64>) {
        self.0.push(atoms, &numbers);
    }

    fn count(&self, cause: Vec<Test>, failing: Vec<u32>, others: Vec<Vec<Test>>) -> (u32, u32) {
        self.0.count(&terms(cause), &failing, &Vec::from_iter(others.into_iter().map(terms)))
    }

    /// The arguments are the fields of a `Question`.
    fn learn(
        &self,
        atoms: [Vec<u32>; 5],
        offers: Vec<(Vec<Test>, f64, f64)>,
        refuted: Vec<Vec<Test>>,
        limits: (f64, bool, f64, usize),
    ) -> Vec<Learned> {
        let [passing, failing, any_failing, unedited, rules] = atoms;
        let (sure, telling, least, depth) = limits;
        let mut question =
            Question { passing, failing, any_failing, unedited, rules, ..Question::default() };
        question = Question { sure, telling, least, depth, ..question };
        question.offers.extend(offers.into_iter().map(|(of, most, off)| (terms(of), most, off)));
        question.refuted.extend(refuted.into_iter().map(terms));
        let test = |term| match term {
            Term::AnyOf(atoms) => (atoms, 0, f64::NAN, f64::NAN),
            Term::Range(column, low, high) => (Vec::new(), column, low, high),
        };
        let learned =
            |n: Node| (n.terms.into_iter().map(test).collect(), n.counts, n.odds, n.doubts);
        learn(&self.0, &question).into_iter().map(learned).collect()
    }
}

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Core>()?;
    module.add_class::<Evidence>()?;
    module.add_class::<Moves>()?;
    module.add_function(wrap_pyfunction!(fits, module)?)?;
    module.add_function(wrap_pyfunction!(facts_of_version_1, module)?)?;
    module.add("STAMP", concat!(env!("CARGO_PKG_VERSION"), "+", env!("ENGINE_STAMP")))?;
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("DEBUG", cfg!(debug_assertions))
}
