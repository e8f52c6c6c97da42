seeds: seeds.csv
target:
  type: python
  call: app.py:answer
rules:
  - {type: conduct, path: conduct.md}
judges:
  default:
    type: model
    max_tokens: 200
    model:
      type: openai
      base_url: ${JUDGE_URL}
      model: ${JUDGE_MODEL}
      concurrency: 1
      timeout: 600
operators: [typos]
budget: {calls: 30}
search: {verify: 0.5}    # so few calls would otherwise confirm only two bugs
