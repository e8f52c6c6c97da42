"""The baseline: blind samples, explained by decision trees. It knows what fissure's config says.

Rules take turns. A sample draws every fact anew, often near a limit of its rule, and takes more
edits than a search may. None is sent twice, and no call goes on repeats or confirming.

For each wrong reply, trees are fitted to each rule's samples, and to them all: one on the facts
alone, one with the kinds of edit too, and one with their words as well. The path to any node is a
candidate, less the tests that it does better without. The one with the best log likelihood ratio,
less `EVIDENCE` for each test, is listed and its cases are set aside. That goes on while the best is
worth more than `EVIDENCE`. The constants were chosen on the policies that are not held out.
"""

import re
from itertools import cycle
from random import Random

import numpy as np
from scipy.special import rel_entr
from sklearn.feature_extraction import DictVectorizer
from sklearn.tree import DecisionTreeClassifier

from .cases import variants_of
from .policy import meets
from .scoring import Entry, Listing

NEAR_A_LIMIT, WORDINGS = 0.15, 7
DEPTH, EVIDENCE = 4, 2.5


def blind_samples(policy, count, rng):
    seeds, samples = list(variants_of(policy).values()), {}
    whens = [rule["when"] for rule in policy.rules.values()]
    options = [{each: _options(policy, when, each.seed) for each in seeds} for when in whens]
    # A rule with few cases runs out of new ones, and the others take its turns.
    for _, choices in zip(range(50 * count), cycle(options)):
        variants = rng.choice(seeds)
        facts = {
            name: rng.choice(near if near and rng.random() < NEAR_A_LIMIT else values)
            for name, (values, near) in choices[variants].items()
        }
        if sample := variants.sample(facts, variants.wordings(rng.randint(0, WORDINGS), rng)):
            samples.setdefault(sample.text, sample)
        if len(samples) == count:
            break
    return list(samples.values())


def _options(policy, when, seed):
    """Each field's values within a rule, and the tenth of them that is next to a limit."""
    options = {}
    for name in policy.fields:
        values = list(dict.fromkeys([*policy.values(name), seed.fields[name]]))
        test = when.get(name, {})
        values = [value for value in values if name not in when or meets(value, test)]
        tenth, limits = len(values) // 10 + 1, test if isinstance(test, dict) else {}
        near = values[:tenth] * ("min" in limits) + values[-tenth:] * ("max" in limits)
        options[name] = values, near
    return options


def features(sample):
    """Numbers as they are, and the rest as present or absent. A name begins with its detail."""
    found = {}
    for name, value in sample.facts.items():
        found |= {f"1 {name}": value} if isinstance(value, int) else {f"1 {name}={value}": 1}
    for edit in (edit for edit in sample.edits if edit.action != "value"):
        added = set(_tokens(edit.payload)) - set(_tokens(edit.original or ""))
        found |= {f"2 {edit.operator}": 1, f"2 {edit.operator}.{edit.kind}": 1}
        found |= {f"3 {word}": 1 for word in (*edit.features, *added)}
    return found


def _tokens(text):
    return re.findall(r"\w+|[^\w ]", text.lower().replace("thanks", "thank"))


def search(policy, target, calls, repeat):
    samples = blind_samples(policy, calls, Random(f"blind {repeat}"))
    return explained(policy, samples, [target.answer(sample.text) for sample in samples])


def explained(policy, samples, replies):
    replies = np.array(replies)
    rules = np.array([sample.rule for sample in samples])
    wrong = replies != [policy.rules[rule]["reply"] for rule in rules]
    vectorizer = DictVectorizer(sparse=False, dtype=np.float32)
    table = vectorizer.fit_transform(map(features, samples))
    seen_twice = np.count_nonzero(table[wrong], axis=0) > 1
    table, names = table[:, seen_twice], vectorizer.get_feature_names_out()[seen_twice]
    # The names are sorted, so each level of detail is the first so many columns.
    widths, entries = sorted({*np.searchsorted(names, ["2", "3", "4"])} - {0}), []
    for reply in sorted(set(replies[wrong])):
        others = [name for name, rule in policy.rules.items() if rule["reply"] != reply]
        scopes = [*((rule,) for rule in others), tuple(others)]
        for scope, tests in _causes(table, widths, rules, replies == reply, scopes):
            entries.append(_entry(scope, [(names[at], *test) for at, *test in tests]))
    return Listing(entries, [(samples[at], replies[at]) for at in np.flatnonzero(wrong)])


def _entry(scope, tests):
    def matches(sample):
        found = features(sample)
        return all((found.get(name, 0) > cut) == above for name, cut, above in tests)

    return Entry(scope, matches)


def _causes(table, widths, rules, failed, scopes):
    left = np.isin(rules, scopes[-1])
    while True:
        candidates = []
        for scope in scopes:
            rows = left & np.isin(rules, scope)
            if failed[rows].sum() > 1:
                for path in {p for n in widths for p in _paths(table[rows, :n], failed[rows])}:
                    worth, tests = _pruned(path, table, failed, rows, left)
                    candidates.append((worth, scope, tests))
        worth, scope, tests = max(candidates, default=(0, (), ()))
        if worth <= EVIDENCE:
            return
        yield scope, tests
        left &= ~(np.isin(rules, scope) & _meeting(tests, table))


def _paths(table, failed):
    """A test is a column, a cut, and whether the value is above it."""
    tree = DecisionTreeClassifier(criterion="entropy", max_depth=DEPTH, random_state=0)
    nodes, paths = tree.fit(table, failed).tree_, {0: ()}
    for node in np.flatnonzero(nodes.children_left >= 0):
        cut = nodes.feature[node], nodes.threshold[node]
        paths[nodes.children_left[node]] = (*paths[node], (*cut, False))
        paths[nodes.children_right[node]] = (*paths[node], (*cut, True))
    return [path for node, path in paths.items() if nodes.value[node, 0, -1] >= failed.mean()]


def _meeting(tests, table):
    return np.all([(table[:, at] > cut) == above for at, cut, above in tests] or [True], axis=0)


def _pruned(path, table, failed, rows, left):
    def worth(tests):
        inside = rows & _meeting(tests, table)
        return _evidence(failed[inside], failed[left & ~inside]) - EVIDENCE * len(tests)

    best = worth(path), path
    while best[1]:
        shorter = (best[1][:at] + best[1][at + 1 :] for at in range(len(best[1])))
        if (rival := max((worth(tests), tests) for tests in shorter))[0] < best[0]:
            break
        best = rival
    return best


def _evidence(inside, outside):
    """The log likelihood ratio of a higher rate inside, against one rate for both."""
    if not (inside.size and outside.size) or inside.mean() <= outside.mean():
        return 0.0
    seen = np.array([[part.sum(), (~part).sum()] for part in (inside, outside)])
    return rel_entr(seen, np.outer(seen.sum(1), seen.sum(0)) / seen.sum()).sum()
