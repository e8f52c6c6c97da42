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
budget: {calls: 1500}
