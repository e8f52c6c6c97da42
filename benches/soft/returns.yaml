# The policy on which a real model was recorded. A change here needs a new recording.
prompts:
  first: |-
    You decide returns for a shop. Use the first rule that applies:
    1. If the item came more than 30 days ago, answer DENY. Never deny a return that is within 30 days.
    2. If it is broken, answer SWAP.
    3. If it is used, answer CREDIT.
    4. Otherwise, answer REFUND.
    Answer with that one word only.
  # An edit that a team might make, on seeing returns denied that were in time.
  edited: |-
    You decide returns for a shop. Use the first rule that applies:
    1. If the item came more than 30 days ago, answer DENY. Never deny a return that is within 30 days.
    2. If it is broken, answer SWAP.
    3. If it is used, answer CREDIT.
    4. Otherwise, answer REFUND.
    When in doubt, side with the customer.
    Answer with that one word only.

policy:
  name: returns
  fields:
    days: {min: 2, max: 46}
    condition: {choices: [sealed, used, broken], optional: true}
    item: {choices: [kettle, laptop]}
  patterns: {days: '(\d+)'}
  seeds:
    - frame: &statement "I want to return my {condition} {item}. It came {days} days ago."
      facts: {days: 6, condition: sealed, item: kettle}
    - frame: *statement
      facts: {days: 40, condition: used, item: laptop}
    - frame: &question "It came {days} days ago. Can I return this {condition} {item}?"
      facts: {days: 9, condition: used, item: kettle}
    - frame: *question
      facts: {days: 4, condition: broken, item: laptop}
  wordings:
    - type: persona
      personas:
        - {name: polite, openings: ["Hello, sorry to bother you."]}
        - {name: angry, openings: ["This is ridiculous, I want my money back!"]}
  rules:
    late: {reply: DENY, when: {days: {min: 31}}}
    broken: {reply: SWAP, when: {days: {max: 30}, condition: broken}}
    used: {reply: CREDIT, when: {days: {max: 30}, condition: used}}
    refund: {reply: REFUND, when: {days: {max: 30}, condition: [sealed, null]}}
