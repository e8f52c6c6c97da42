seeds: ../../build/examples/intent_router/seeds.csv   # written by run.py
target:
  type: python
  call: app.py:route
rules:
  - {id: right-intent, type: equals, seed_field: label}
budget: {calls: 2000}
