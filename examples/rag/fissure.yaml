seeds: ../../build/examples/rag/seeds.jsonl   # written by run.py
target:
  type: python
  call: app.py:answer
rules:
  - id: right-passage
    type: recall
    stage: retrieval
    seed_field: passage
    confidence: retrieval_confidence
  - id: right-answer
    type: python
    stage: answer
    call: checks.py:right_answer
budget: {calls: 200}
