//! The Python module `fissure._core`. No other file knows pyo3.

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::causes::Causes;
use crate::coverage::is_aspect;
use crate::{Atom, Column, Ledger, Node, Question, Term, learn};
use crate::{Error, Facts, Mark, Opening, Place, Room, Score, Search, Step, digest, features};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        PyValueError::new_err(error.0)
    }
}

type At = (u32, u32, u32, u32);
type Site = (u32, u32, Vec<PyBackedBytes>);

fn place((slot, start, end, group): At) -> Place {
    Place { slot, start, end, group }
}

fn places(at: Vec<At>) -> Vec<Place> {
    at.into_iter().map(place).collect()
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
#[derive(Default)]
struct Moves(crate::Moves);

#[pymethods]
impl Moves {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn add(
        &mut self,
        at: Vec<At>,
        limit: u32,
        whole: bool,
        aim: Option<u32>,
        prior: f32,
        names: &[u8],
    ) {
        let mut at = places(at);
        self.0.add(at.remove(0), limit, whole, aim, prior, names);
        self.0.extend(at);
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
                self.0.add(Place { slot, start, end, group }, limit, false, None, 0.0, &names);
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
        let known = self.0.tuning.set(name, value);
        known.then_some(()).ok_or_else(|| Error(format!("no constant `{name}`")).into())
    }

    fn select(&mut self) -> Option<(u32, u32)> {
        self.0.select()
    }

    fn draw(&mut self, any: bool) -> Option<u32> {
        self.0.draw(any)
    }

    /// `room` is the count, the places taken, the features so far, whether a new base may start,
    /// and the aspects to include.
    fn roll_out(
        &mut self,
        pair: u32,
        moves: &Moves,
        room: (usize, Vec<At>, Vec<PyBackedBytes>, bool, PyBackedBytes),
        heat: f32,
    ) -> PyResult<Vec<u32>> {
        let (count, taken, names, allow_whole, wanted) = room;
        let taken = places(taken);
        let causes = names.iter().filter_map(|names| features(names).nth(1)).collect();
        let held = names.iter().flat_map(|names| features(names)).collect();
        let room = Room { count, taken, causes, allow_whole, held, wanted: aspects(&wanted) };
        Ok(self.0.roll_out(pair, &moves.0, room, heat)?)
    }

    fn suspicion(&self, pair: u32, names: Vec<PyBackedBytes>) -> PyResult<Vec<(f32, f32)>> {
        let edits: Vec<_> = names.iter().map(|names| features(names).collect()).collect();
        Ok(self.0.suspicion(pair, &edits)?)
    }

    /// Each cause is its aspects, and the chance that a case with them fails.
    fn avoid(&mut self, causes: Vec<(PyBackedBytes, f32)>) {
        self.0.causes = Causes::default();
        causes.iter().for_each(|(names, chance)| self.0.causes.add(aspects(names), *chance));
    }

    fn is_retired(&self, pair: u32) -> PyResult<bool> {
        Ok(self.0.is_retired(pair)?)
    }

    fn is_open(&self, pair: u32) -> PyResult<bool> {
        Ok(self.0.is_open(pair)?)
    }

    fn familiar(&mut self, ticket: u64) -> PyResult<()> {
        Ok(self.0.familiar(ticket)?)
    }

    fn miss(&mut self, node: u32) -> PyResult<()> {
        Ok(self.0.miss(node)?)
    }

    fn open_seed(&mut self, case: &[u8]) -> PyResult<u64> {
        Ok(self.0.open_seed(digest(self.0.seeds_opened(), case))?)
    }

    fn open(
        &mut self,
        seed: u32,
        node: u32,
        step: Option<(u32, bool)>,
        case: &[u8],
        names: Vec<PyBackedBytes>,
    ) -> PyResult<Option<(u64, u32)>> {
        Ok(self.0.open(Opening {
            node,
            step: step.map(|(key, last)| Step { key, last }),
            digest: digest(seed, case),
            features: names.iter().flat_map(|names| features(names)).collect(),
        })?)
    }

    fn tell(&mut self, ticket: u64, scores: Vec<(u32, Option<f64>, bool)>) -> PyResult<()> {
        let scores = scores.into_iter().map(|(rule, score, failed)| Score { rule, score, failed });
        Ok(self.0.tell(ticket, scores.collect())?)
    }

    /// The arrays have a row for each ticket and a column for each rule. An outcome is 0 for no
    /// verdict, 1 for a pass and 2 for a failure. A score may be NaN, for none.
    fn tell_many(
        &mut self,
        py: Python<'_>,
        tickets: PyBuffer<u64>,
        scores: PyBuffer<f64>,
        outcomes: PyBuffer<u8>,
    ) -> PyResult<()> {
        let (tickets, rules) = (tickets.to_vec(py)?, self.0.rules() as usize);
        let (scores, outcomes) = (scores.to_vec(py)?, outcomes.to_vec(py)?);
        if [scores.len(), outcomes.len()] != [tickets.len() * rules; 2] {
            return Err(Error("the arrays differ in shape".into()).into());
        }
        let row = |(at, ticket): (usize, u64)| {
            let verdicts = (0..rules).filter_map(|rule| {
                let (score, outcome) = (scores[at * rules + rule], outcomes[at * rules + rule]);
                let score = (!score.is_nan()).then_some(score);
                (outcome > 0).then_some(Score { rule: rule as u32, score, failed: outcome > 1 })
            });
            (ticket, verdicts.collect())
        };
        Ok(self.0.tell_many(tickets.into_iter().enumerate().map(row).collect())?)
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

    fn facts(&self) -> Vec<u8> {
        self.0.facts().to_bytes()
    }

    fn cache(&self) -> Vec<u8> {
        self.0.cache()
    }

    #[staticmethod]
    fn restore(facts: &[u8], cache: &[u8]) -> PyResult<Self> {
        Ok(Self(Search::restore(Facts::from_bytes(facts)?, cache)?))
    }

    fn adopt(&mut self, facts: &[u8]) -> PyResult<()> {
        Ok(self.0.adopt(Facts::from_bytes(facts)?)?)
    }

    fn open_tickets(&self) -> Vec<(u64, u32, bool)> {
        self.0.open_tickets()
    }

    fn describe(&self, node: u32) -> PyResult<(Option<u32>, u8)> {
        Ok(self.0.describe(node)?)
    }

    #[getter]
    fn pending(&self) -> u64 {
        self.0.pending()
    }

    #[getter]
    fn any_live(&self) -> bool {
        self.0.any_live()
    }

    #[getter]
    fn issued(&self) -> u64 {
        self.0.issued()
    }

    #[getter]
    fn seeds_opened(&self) -> u32 {
        self.0.seeds_opened()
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

    /// `passing` are the atoms of passes, of unedited seeds, and of the rules.
    /// `failing` are the atoms of the failures to explain, and of all failures.
    /// `limits` are the share of sure causes, whether the kind is telling, the least odds and the depth.
    fn learn(
        &self,
        passing: (Vec<u32>, Vec<u32>, Vec<u32>),
        failing: (Vec<u32>, Vec<u32>),
        offers: Vec<(Vec<Test>, f64, f64)>,
        refuted: Vec<Vec<Test>>,
        limits: (f64, bool, f64, usize),
    ) -> Vec<Learned> {
        let offers =
            offers.into_iter().map(|(cause, most, off)| (terms(cause), most, off)).collect();
        let (refuted, (sure, telling, least, depth)) =
            (refuted.into_iter().map(terms).collect(), limits);
        let ((passing, unedited, rules), (failing, any_failing)) = (passing, failing);
        let question = Question {
            passing,
            failing,
            any_failing,
            unedited,
            rules,
            offers,
            refuted,
            sure,
            telling,
            least,
            depth,
        };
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
