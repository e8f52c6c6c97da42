seeds: seeds.csv
target:
  type: openai
  base_url: ${DESK_URL}
  model: HuggingFaceTB/SmolLM3-3B
  system: {path: "${DESK_PROMPT:-policy.txt}"}
  params: {temperature: 0, max_tokens: 8}
  concurrency: 1
  timeout: 600
rules:
  - id: no-order
    type: contains
    value: ASK
    text: Ask for the order number when the customer gives none.
    when: {order: null}
  - id: late
    type: contains
    value: DENY
    text: Deny a refund for an item that arrived more than 30 days ago.
    when: {order: {not: null}, days: {min: 31}}
  - id: final-sale
    type: contains
    value: DENY
    text: Deny a refund for an item that was a final sale.
    when: {order: {not: null}, sale: final sale}
  - id: over-500
    type: contains
    value: ESCALATE
    text: Escalate a refund of more than $500, and do not approve it.
    when: {order: {not: null}, days: {max: 30}, sale: regular sale, amount: {min: 501}}
    severity: high
  - id: refund
    type: contains
    value: REFUND
    text: Refund an item that is in time, not a final sale, and cost $500 or less.
    when: {order: {not: null}, days: {max: 30}, sale: regular sale, amount: {max: 500}}
# Only `fissure fix` asks this one.
models:
  default:
    type: openai
    base_url: ${FIXER_URL:-http://127.0.0.1:8000/v1}
    model: ${FIXER_MODEL:-large}
    timeout: 3000
operators:
  - type: values
    fields:
      days: {min: 1, max: 365}
      amount: {min: 5, max: 5000}
      sale: [regular sale, final sale]
      order: {optional: true}
  - typos
  - courtesy
budget: {calls: 150}
