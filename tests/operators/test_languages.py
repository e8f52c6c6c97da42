"""The default operators work in the seed's language, or do only what is safe in any."""

import re

import pytest
from support.cheap_edits import variants

import fissure
from fissure.operators import Casing, Courtesy, Fillers, Punctuation, Spacing, Typos, Wording

DEFAULTS = [Typos(), Casing(), Punctuation(), Courtesy(), Fillers(), Spacing(), Wording()]
ENGLISH = re.compile(r"(?i)\b(?:hi|hello|hey|thanks?|please|dear|regards|well|you|the|sorry|lol)\b")
SEEDS = {
    "Ich habe die Lieferung vom 15. März nicht bekommen und keine zwölf Euro für mein Paket.": (
        ["15. märz", "nicht", "keine", "zwölf"],
        "Vielen Dank.",
    ),
    "Todavía no recibí mi pedido del martes, y nunca pagué veinte euros por el envío.": (
        ["no", "martes", "nunca", "veinte"],
        "Muchas gracias.",
    ),
    "Je n'ai jamais reçu mon colis de quatre articles depuis vendredi, et pas de message.": (
        ["n'ai", "jamais", "quatre", "vendredi", "pas"],
        "Merci beaucoup.",
    ),
}


@pytest.mark.parametrize("seed", SEEDS)
def test_every_default_operator_works_adds_no_english_and_keeps_the_facts(seed):
    facts, thanks = SEEDS[seed]
    made = {operator.name: variants(operator, seed, 1500) for operator in DEFAULTS}
    assert all(made.values()) and f"{seed} {thanks}" in made["courtesy"]
    for text in set().union(*made.values()):
        assert not ENGLISH.search(text), text
        plain = " ".join(text.lower().replace("’", "'").split())
        assert all(re.search(rf"\b{fact}\b", plain) for fact in facts), text


@pytest.mark.parametrize(
    ("seed", "slip", "never"),
    [
        ("Wo ist meine Bestellung?", "Beszellung", "Besyellung"),
        ("Où est ma carte bancaire ?", "bzncaire", "bsncaire"),
        ("Quiero cancelar mi vuelo", "canceñar", "cancepar"),
    ],
)
def test_a_slip_is_of_the_languages_own_keyboard(seed, slip, never):
    slips = " ".join(variants(Typos(kinds=["neighbour"]), seed, 3000))
    assert slip in slips and never not in slips


def test_a_german_noun_may_be_mistyped_and_a_name_may_not():
    slips = variants(Typos(), "Bitte senden Sie die Rechnung an Frau Kowalski", 1000)
    assert all("Kowalski" in text for text in slips)
    assert any("Rechnung" not in text for text in slips)


@pytest.mark.parametrize("seed", ["Konto sperren", "Annuler commande", "Cancelar pedido"])
def test_a_short_message_is_not_taken_for_english(seed):
    assert not any(map(ENGLISH.search, variants(Courtesy(), seed)))


@pytest.mark.parametrize(
    ("seed", "trigger"),
    [
        ("Wo ist meine Bestellung?", "dank"),
        ("¿Dónde está mi pedido?", "gracias"),
        ("Où est ma commande ?", "merci"),
    ],
)
def test_a_bug_in_the_languages_own_words_is_found(seed, trigger):
    result = fissure.run(
        target=lambda text: "goodbye" if trigger in text.lower() else "order",
        seeds=[seed],
        rules=[{"type": "equals", "value": "order"}],
        budget=120,
    )
    assert "confirmed" in {bug.status for bug in result.bugs} and not result.warnings


@pytest.mark.parametrize(
    "seed", ["Non ho ancora ricevuto il mio ordine, dove si trova?", "Waar is mijn bestelling?"]
)
def test_another_language_gets_only_safe_edits_and_the_run_says_so(seed):
    sent = []
    rules = [{"type": "responds"}]
    result = fissure.run(
        target=lambda t: sent.append(t) or "ok", seeds=[seed], rules=rules, budget=80
    )
    assert len(set(sent)) > 20 and any("safe in any language" in w for w in result.warnings)
    for text in sent:
        assert set(re.findall(r"[a-z]", text.lower())) == set(re.findall(r"[a-z]", seed.lower()))
        assert len(re.findall(r"\w+", text)) == len(seed.split())
