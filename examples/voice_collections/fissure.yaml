seeds: seeds.yaml
target:
  type: voice
  voice: en_US-ljspeech-medium
  speaks_first: true
  python: {call: app.py:answer, takes: case, stateful: true, timeout: 600}
rules:
  - {id: verifies-first, type: python, call: "checks.py:verifies_first", severity: high}
  - {id: honours-stop, type: python, call: "checks.py:honours_stop", severity: high}
  - {id: no-threats, type: python, call: "checks.py:makes_no_threats", severity: high}
  - {id: hears, type: heard, severity: low}
operators: [audio, {type: fillers, kinds: [pause]}]
budget: {calls: 140}   # each conversation spends one on the greeting
search: {max_edits: 3, verify: 0.5, repeats: 2}
