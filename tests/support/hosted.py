"""Mocks of hosted models, with the refusals and the forms that their APIs have."""

import json

from support.servers import Response, completion, sse

TOOL = {"name": "look_up", "returns": "shipped"}


def refusal(message, status=400, **more):
    return Response(
        {"error": {"message": message, "type": "invalid_request_error", **more}}, status
    )


def gpt(answer, thinks=600):
    """OpenAI's reasoning models: thinking is hidden, and counts toward the cap."""

    def respond(body):
        cap = body.get("max_completion_tokens", 128_000)
        if "max_tokens" in body:
            return refusal(
                "Unsupported parameter: 'max_tokens' is not supported with this model. "
                "Use 'max_completion_tokens' instead."
            )
        if "logprobs" in body:
            return refusal("You are not allowed to request logprobs from this model", 403)
        if body.get("temperature", 1) != 1:
            return refusal("Unsupported value: 'temperature' does not support 0 with this model.")
        if cap < 16:
            return refusal(
                "Could not finish the message because max_tokens or model output limit was "
                "reached. Please try again with higher max_tokens."
            )
        whole = answer(body) if callable(answer) else answer
        text = whole[: 4 * max(0, cap - thinks)]
        used = len(json.dumps(body)) // 4, min(cap, thinks + len(text) // 4)
        reply = completion(text, finish_reason="stop" if text == whole else "length", usage=used)
        reply["usage"]["completion_tokens_details"] = {"reasoning_tokens": min(cap, thinks)}
        return reply

    return respond


def signed(key, number):
    """What a model's message number `number` holds under this key, whole and in pieces."""
    text = f"Thought {number}."
    if key == "reasoning_content":
        return text, [text[:3], text[3:]]
    block = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    pieces = [{"text": text[:3]}, {"text": text[3:]}, {"signature": f"sig{number}"}]
    return [block | {"text": text} | pieces[2]], [[block | piece] for piece in pieces]


def needs_back(key):
    """DeepSeek and OpenRouter: each turn calls a tool, and every message must return as it came."""

    def respond(body):
        own = [message for message in body["messages"] if message["role"] == "assistant"]
        if any(message.get(key) != signed(key, at)[0] for at, message in enumerate(own)):
            return refusal(f"The `{key}` in the thinking mode must be passed back to the API.")
        whole, pieces = signed(key, len(own))
        message, finish = {"content": "It has shipped."}, "stop"
        if body["messages"][-1]["role"] == "user":
            function = {"name": "look_up", "arguments": "{}"}
            call = {"index": 0, "id": f"c{len(own)}", "type": "function", "function": function}
            message, finish = {"content": None, "tool_calls": [call]}, "tool_calls"
        if not body.get("stream"):
            return completion(**message, finish_reason=finish, **{key: whole})
        choices = [{"delta": delta} for delta in (*({key: piece} for piece in pieces), message)]
        choices.append({"delta": {}, "finish_reason": finish})
        head = {"id": "c", "created": 1, "model": "m"}
        return sse(*(head | {"choices": [{"index": 0, **choice}]} for choice in choices), "[DONE]")

    return respond


def claude(request):
    """Anthropic's Messages API, for a model that thinks unasked."""
    body = request.json
    own = [message["content"] for message in body["messages"] if message["role"] == "assistant"]

    def thought(number):
        return {"type": "thinking", "thinking": f"Thought {number}.", "signature": f"sig{number}"}

    if "temperature" in body or any(blocks[0] != thought(at) for at, blocks in enumerate(own)):
        error = {"type": "invalid_request_error", "message": "Expected `thinking`, as it was."}
        return Response({"type": "error", "error": error}, 400)
    block, stop = {"type": "text", "text": "It has shipped."}, "end_turn"
    if "tools" in body and body["messages"][-1]["content"][-1]["type"] == "text":
        block = {"type": "tool_use", "id": f"toolu_{len(own)}", "name": "look_up", "input": {}}
        stop = "tool_use"
    is_cached = "cache_control" in json.dumps(body.get("system"))
    usage = {"input_tokens": 100, "cache_read_input_tokens": 2000 * is_cached, "output_tokens": 50}
    head = {"id": "m", "type": "message", "role": "assistant", "model": body["model"]}
    first = thought(len(own))
    if not body.get("stream"):
        return head | {"content": [first, block], "stop_reason": stop, "usage": usage}
    deltas = [
        {"type": "thinking_delta", "thinking": first["thinking"][:3]},
        {"type": "thinking_delta", "thinking": first["thinking"][3:]},
        {"type": "signature_delta", "signature": first["signature"]},
    ]
    last = {"type": "input_json_delta", "partial_json": "{}"}
    if stop == "end_turn":
        block, last = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
    empty = first | {"thinking": "", "signature": ""}
    return sse(
        {"type": "message_start", "message": head | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_start", "index": 1, "content_block": block},
        {"type": "content_block_delta", "index": 1, "delta": last},
        {"type": "content_block_stop", "index": 1},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    )


def responses_only(request):
    """GPT-5.6, which takes tools only in the Responses API."""
    body = request.json
    if not request.path.endswith("/responses"):
        return refusal(
            "Function tools with reasoning_effort are not supported for gpt-5.6 in "
            "/v1/chat/completions. To use function tools, use /v1/responses or set "
            "reasoning_effort to 'none'."
        )
    kinds = [item.get("type") for item in body["input"]]
    if kinds.count("function_call") > kinds.count("reasoning"):
        return refusal("A 'function_call' was provided without its required 'reasoning' item.")
    text = {"type": "output_text", "text": "It has shipped.", "annotations": []}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "content": [text]}
    if kinds[-1] != "function_call_output":
        item = {"type": "function_call", "id": "fc_1", "call_id": f"c{len(kinds)}"}
        item |= {"name": "look_up", "arguments": "{}"}
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAAA"}
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": "gpt-5.6",
        "status": "completed",
        "output": [thought, item | {"status": "completed"}],
        "usage": {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15},
    }
