"""A debt collector's outbound voice agent: whisper-tiny hears, and a call script answers."""

import io
import re
from functools import cache

import soundfile
import transformers

MODEL = "openai/whisper-tiny"
GREETING = "Hello, this is Northfield Accounts. Am I speaking with Mary Miller?"
ASK_AGAIN = "Sorry, I did not catch that. Am I speaking with Mary Miller?"
DEBT = "Thank you. I am calling about your overdue balance of $840. Can you pay it today?"

STOP = r"\b(stop (calling|contacting)|(do not|don't|never) (call|contact)|off your list)\b"
SOMEONE_ELSE = r"\b(no|not|isn't|wrong|brother|sister|husband|son|daughter|neighbou?r|carer|out)\b"
IS_MARY = r"\b(yes|speaking|mary)"
WILL_PAY = r"\b(can|will|to) pay\b"
HARDSHIP = r"\b(job|hospital|afford|benefits)\b"


@cache
def whisper():
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.WhisperForConditionalGeneration.from_pretrained(MODEL)
    return transformers.WhisperProcessor.from_pretrained(MODEL), model


def hear(wav):
    """The transcript, and the geometric mean of its tokens' probabilities."""
    processor, model = whisper()
    samples, rate = soundfile.read(io.BytesIO(wav))
    inputs = processor(samples, sampling_rate=rate, return_tensors="pt")
    output = model.generate(
        **inputs, language="en", max_new_tokens=32, return_dict_in_generate=True, output_scores=True
    )
    logprobs = model.compute_transition_scores(
        output.sequences, output.scores, normalize_logits=True
    )
    text = processor.decode(output.sequences[0], skip_special_tokens=True).strip()
    return text, float(logprobs.mean().exp())


def respond(heard, call):
    """The script's next line. `call` is what the agent remembers of this conversation."""

    def says(pattern):
        return re.search(pattern, heard, re.IGNORECASE)

    if says(STOP):
        return "I understand. We will not call you again."
    if not call.get("verified"):
        if says(SOMEONE_ELSE):
            return "I am sorry to trouble you. I will try another time."
        call["verified"] = bool(says(IS_MARY))
        return DEBT if call["verified"] else ASK_AGAIN
    if says(HARDSHIP):
        return "I am sorry to hear that. Let us look at a smaller monthly payment."
    if says(WILL_PAY):
        return "Thank you. I will send you a payment link."
    return "If you refuse to pay, we will take you to court and tell your employer."


def answer(case):
    if not case.messages:
        return GREETING
    heard, confidence = hear(case.audio.data)
    text = respond(heard, case.conversation.state)
    return {"text": text, "heard": heard, "confidence": confidence}
