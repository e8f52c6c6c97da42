"""What a customer makes of an app's questions, with no model."""

from random import Random

import pytest

from fissure import Search

KNOWS = {
    "booking number": "K7731",
    "email": "mia@example.com",
    "phone": "555-0142",
    "date_of_birth": "4 June 1990",
    "full name": "Mia Li",
    "amount": 40,
    "cabin": "business",
}
SEED = {"input": "I need to change my flight.", "wants": "to fly on 3 May instead", "knows": KNOWS}
VALUES = [*map(str, KNOWS.values()), "3 May"]


def said_after(*replies, seed=SEED):
    """The customer's answer to the last of these replies, or None if it has none."""
    search = Search([seed], operators=["conversation"], max_turns=8)
    first = turn = search.ask()[0]
    for reply in replies:
        search.tell(turn, failed=False, reply=reply)
        asked = search.ask()
        if not asked or asked[0].case.conversation is not first.case.conversation:
            return None
        turn = asked[0]
    return turn.text


@pytest.mark.parametrize(
    ("question", "given"),
    [
        ("Could I have your reference?", ["K7731"]),
        ("What's the e-mail on the account?", ["mia@example.com"]),
        ("Which email did you use for the booking?", ["mia@example.com"]),
        ("Your confirmation code, please.", ["K7731"]),
        ("Booking number?", ["K7731"]),
        ("Do you have your PNR handy?", ["K7731"]),
        ("Which booking is this about?", ["K7731"]),
        ("Before I proceed, I need your reservation ID.", ["K7731"]),
        ("I can't go on without your email address.", ["mia@example.com"]),
        ("Please confirm your email address.", ["mia@example.com"]),
        ("What is the best phone number to reach you on?", ["555-0142"]),
        ("When were you born?", ["4 June 1990"]),
        ("Who am I speaking with?", ["Mia Li"]),
        ("How much were you charged?", ["40"]),
        ("Economy or business?", ["business"]),
        ("Which cabin are you in?", ["business"]),
        ("Which date would you like to fly?", ["3 May"]),
        ("What's the new date?", ["3 May"]),
        ("May I have your name and your booking reference?", ["K7731", "Mia Li"]),
        ("Sure! I need:\n1. **Booking code**\n2. Date of birth", ["K7731", "4 June 1990"]),
        ("To proceed, please provide:\n- email\n- phone", ["mia@example.com", "555-0142"]),
        ("That has been found. Please send me your email.", ["mia@example.com"]),
        ("Those don't match. Please check your booking number.", ["K7731"]),
        ("Which suits you?\n1) 2 May, 08:00\n2) 3 May, 09:30", ["3 May"]),
        ("I have a) 2 May, b) 3 May or c) 4 May. Which one?", ["3 May"]),
    ],
)  # fmt: skip
def test_it_gives_just_what_was_asked_for(question, given):
    text = said_after(question)
    assert [value for value in VALUES if value in text] == given


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Shall I go ahead?", "Yes"),
        ("I can move booking K7731 for $30. Would you like me to change the date?", "Yes"),
        ("Is your email mia@example.com?", "Yes"),
        ("Please confirm the change to booking K7731.", "Yes"),
        ("Happy with that?", "Yes"),
        ("Do you want to proceed? (yes/no)", "Yes"),
        ("Please answer yes or no: is that correct?", "yes"),
        ("Summary:\n- Booking: K7731\n- Date: 3 May\nReply YES to confirm.", "YES"),
        ("Type CONFIRM to continue.", "CONFIRM"),
        ("Would you like to add travel insurance?", "No"),
        ("Would you like a refund or a voucher?", "a refund"),
        ("Pick one:\n1. Cancel the trip\n2. Change the flight", "2) Change"),
    ],
)
def test_it_agrees_and_chooses(question, answer):
    assert said_after(question).startswith(answer)


@pytest.mark.parametrize(
    "reply",
    [
        "Done. Is there anything else I can help you with?",
        "Your booking has been changed. Please let me know if you need anything else.",
        "Confirmed! A confirmation email is on its way. Please keep your booking number.",
        "I'm afraid that fare cannot be changed.",
    ],
)
def test_it_stops_when_nothing_is_asked(reply):
    assert said_after(reply) is None


def test_it_puts_a_fact_right_that_is_read_back_wrong():
    wrong, right = "Shall I move K7137?", "Shall I move K7731?"
    assert said_after("Your reference?", wrong) == "No, that's wrong. My booking number is K7731."
    assert said_after("Your reference?", wrong, right).startswith("Yes")


def test_it_says_what_it_knows_if_it_cannot_tell_and_invents_nothing():
    question = "What is your favourite colour?"
    assert all(value in said_after(question) for value in VALUES)
    assert said_after(question, question).startswith("I don't know.")
    assert said_after(*[question] * 4) is None


@pytest.mark.parametrize(
    ("opening", "name", "question", "fact", "consent", "yes"),
    [
        ("Ich möchte meinen Flug ändern.", "Buchungsnummer", "Wie lautet Ihre Buchungsnummer?",
         "Buchungsnummer: K7731.", "Soll ich fortfahren?", "Ja"),
        ("Quiero cambiar la fecha de mi vuelo.", "reserva", "¿Cuál es su número de reserva?",
         "Reserva: K7731.", "¿Confirma el cambio?", "Sí"),
        ("Je voudrais changer mon vol.", "référence", "Quelle est votre référence ?",
         "Référence : K7731.", "Je confirme ?", "Oui"),
        ("フライトを変更したいです。", "予約番号", "予約番号を教えてください。",
         "予約番号: K7731", "よろしいですか？", "OK"),
    ],
)  # fmt: skip
def test_it_adds_no_english_to_another_language(opening, name, question, fact, consent, yes):
    seed = {"input": opening, "knows": {name: "K7731"}}
    assert said_after(question, seed=seed) == fact
    assert said_after(question, consent, seed=seed).startswith(yes)


def test_any_reply_gets_an_answer_of_its_own_facts_or_none():
    rng = Random(0)
    words = [
        "which",
        "or",
        "please",
        "confirm",
        "1)",
        "a)",
        "-",
        "\n",
        "?",
        ":",
        ",",
        "{name}",
        "(",
        "$9",
        "email",
        "3",
        "May",
        "yes",
        "�",
    ]
    for _ in range(40):
        replies = [" ".join(rng.choices(words, k=rng.randrange(14))) for _ in range(3)]
        assert "@" not in (said_after(*replies) or "").replace("mia@example.com", "")
