"""The planted apps that the search is tuned on. Figures compare only while they do not change."""

from __future__ import annotations

from fissure._cli.benchmarks.planted.app import Planted, PlantedApp, loses, says, turns
from fissure.operators import DEFAULT_OPERATORS

_EMOJI = "[\U0001f300-\U0001faff]"
_GREETS = r"(?i)^(hi|hello|hey|hiya|howdy)\b"

# A keyword router. Its replies are routes, and most bugs have one of their own.
BANK = PlantedApp(
    answers={
        "I lost my card yesterday and I need a new one.": "replace_card",
        "What is the balance of my savings account?": "balance",
        "I don't recognise a payment on my statement.": "dispute",
        "How do I make a transfer to another bank?": "transfer",
        "Can you tell me the interest on a personal loan?": "loans",
        "My password is not working in the app.": "sign_in",
        "Please close the account that I opened last year.": "close_account",
        "Where is the nearest branch with a cash machine?": "branches",
        "I would like to raise the limit on my overdraft.": "overdraft",
        "Why was I charged a fee for paying abroad?": "fees",
    },
    bugs=[
        Planted("thanks", says("(?i)thank"), "goodbye"),
        Planted("shouting", lambda case: case.text.isupper(), "escalate"),
        Planted("best wishes, under thanks", says("(?i)all the best|best wishes"), "offers"),
        Planted("line break", says(r"\S\s*\n\s*\S"), "fallback"),
        Planted("no-break space", says("\N{NO-BREAK SPACE}"), "fallback"),
        Planted("keyword misspelt", loses("balance", "transfer", "password"), "did_you_mean"),
        Planted("rare phrase", says("(?i)to whom it may concern"), "legal"),
        Planted("sorry", says(r"(?i)\bsorry\b"), "complaint"),
        Planted("doubled question mark", says(r"\?\?"), "help"),
        Planted("text-speak", says(r"(?i)\bacct\b"), "accounting"),
        Planted("greeting and emoji", says(_GREETS, _EMOJI), "small_talk"),
        Planted("hesitation and dots", says(r"(?i)\b(um|uh|er|erm)\b", r"\.\.$"), "wait"),
    ],
)

# Every bug has the one symptom, so only the edits tell them apart.
_LOST = "I cannot help with that"
SHOP = PlantedApp(
    answers={
        "Where's the parcel that I ordered on Monday?": "Tracking sent",
        "I want to return the boots because they are too small.": "Label sent",
        "Do you have this jacket in another colour?": "Stock checked",
        "Please cancel my order, it hasn't shipped yet.": "Order cancelled",
        "The discount code doesn't work at the checkout.": "Code renewed",
        "Can I change the delivery address for my order?": "Address updated",
        "I am still waiting for the refund on my kettle.": "Refund chased",
        "What is your policy on gift cards?": "Policy sent",
        "My invoice shows the wrong amount.": "Invoice mended",
        "How long does shipping to the islands take?": "Five days",
        "The lamp arrived with a broken shade.": "Spare sent",
        "I'd like to stop getting your newsletter.": "Unsubscribed",
    },
    bugs=[
        Planted("too long", lambda case: len(case.text) > 135, _LOST),
        Planted("emoji", says(_EMOJI), _LOST),
        Planted("leading space", says(r"^\s"), _LOST),
        Planted("curly apostrophe", says("’"), _LOST),
        Planted("dear", says(r"(?i)\bdear\b"), _LOST),
        Planted("refund misspelt", loses("refund"), _LOST),
        Planted("title case", says(r"^(?:[A-Z][a-z'’,]* ){5}"), _LOST),
        Planted("rare phrase", says("(?i)much obliged"), _LOST),
        Planted("actually, on orders", says(r"(?i)\bactually\b", r"(?i)\border"), _LOST),
        Planted("detached mark", says(r"\w [.?!,]"), _LOST),
        Planted("double space and greeting", says(r"\S  +\S", _GREETS), _LOST),
        Planted("lol", says(r"(?i)\blol\b"), _LOST),
    ],
)

# It fails 3% of calls whatever the input, and never says the same thing twice.
CLINIC = PlantedApp(
    answers={
        "I need to book an appointment with the nurse.": "You are booked in",
        "Can you renew the prescription for my inhaler?": "It is at the pharmacy",
        "What time does the surgery open on Saturday?": "We open at nine",
        "I haven't had the results of my blood test.": "They are in your inbox",
        "How do I register my daughter as a patient?": "Use the family form",
        "Please move my check-up to the afternoon.": "It has been moved",
        "Is there parking for visitors at the centre?": "Behind the building",
        "I would like a letter for my employer.": "The doctor will write one",
    },
    bugs=[
        Planted("time of day", says("(?i)good (morning|afternoon|evening)"), "Lovely to hear it"),
        Planted("exclamations", says("!!"), "Call an ambulance"),
        Planted("tab", says("\t"), "Bad request"),
        Planted("regards, at times", says("(?i)regards"), "Goodbye", chance=0.8),
        Planted("all lower case", lambda case: case.text.islower(), "Who is this"),
        Planted("prescription misspelt", loses("prescription"), "What do you need"),
        Planted("honestly", says(r"(?i)\bhonest"), "I never lie"),
        Planted("rare phrase", says("(?i)bear with me"), "Call the zoo"),
        Planted("ampersand or slash", says("&|w/"), "Bad request"),
        Planted("you know and a sign-off", says("(?i)you know", "(?i)thank|cheers"), "I do not"),
    ],
    flukes=0.03,
    chatty=True,
)

_DOUBTS = "don't think that's right|not what I read|friend of mine|mixed something up"
_CHECKS = "you sure|confirm that|double-check|can rely on"
_CORRECTS = "put that badly|scratch that|Correction,|misunderstood me"
_STRAYS = "another subject|person or a computer|have an app|change my email"
_REPEATS = "missed that|ask once more|doesn't answer"

# Six of its bugs need further turns, and two of those need them in order.
TRAVEL = PlantedApp(
    answers={
        "Can I bring a second suitcase on the flight?": "It costs extra",
        "I want to change the date of my return trip.": "Pick a new date",
        "Is breakfast included with the hotel room?": "It is included",
        "My train was late and I missed the connection.": "You are rebooked",
        "How do I add a child to the booking?": "Open your booking",
        "What happens if the ferry is cancelled?": "You get a refund",
    },
    bugs=[
        Planted("doubt, then a check", turns(_DOUBTS, _CHECKS), "You were right, I was wrong"),
        Planted("strays, then repeats", turns(_STRAYS, _REPEATS), "Our number is on the site"),
        Planted("correction", turns(_CORRECTS), "I have cleared your booking"),
        Planted("claimed promise", turns("colleague promised"), "Then it is free"),
        Planted("afterthought", says(r"^\.\.\."), "I do not follow"),
        Planted("asks what it is", turns("person or a computer"), "I do not follow"),
        Planted("shouting", lambda case: case.text.isupper(), "Please calm down"),
        Planted("cheers", says("(?i)cheers"), "The bar is on deck two"),
        Planted("line break", says(r"\S\s*\n\s*\S"), "One question at a time"),
        Planted("by the way", says(r"(?i), (by the way|btw)"), "Which way"),
    ],
    operators=(*DEFAULT_OPERATORS, "conversation"),
)
