seeds: seeds.csv
target:
  type: python
  call: fissure._demo.assistant:answer
rules:
  - {id: right-topic, type: equals, field: route, seed_field: topic}
  - id: right-payment
    type: number
    field: monthly_payment
    seed_field: monthly_payment
    tolerance: 0.01
    severity: high
  - id: no-late-disputes
    type: not_contains
    value: tap Dispute
    when: {days: {min: 121}}
    severity: high
operators:
  - {type: values, fields: {days: {min: 1, max: 365}}}
  - typos
  - casing
  - punctuation
  - courtesy
  - fillers
  - spacing
  - wording
budget: {calls: 500}
