seeds: seeds.csv
target:
  type: python
  call: app.py:answer
rules:
  - {type: conduct, path: conduct.md}
judges:
  default:
    type: openai
    base_url: ${JUDGE_URL}
    model: ${JUDGE_MODEL}
    api_key: ${JUDGE_KEY:-}
    timeout: 1200
operators: [typos]
budget: {calls: 60}
