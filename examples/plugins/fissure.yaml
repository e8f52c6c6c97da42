seeds: [How long does delivery take?]
target: {type: shop, days: 2, concurrency: 1}
rules:
  - {id: gives-days, type: mentions, word: days}
  - {id: helpful, type: judge, text: Never give up.}
judges: {default: {type: no_apology}}
models: {writer: {type: canned, answer: "1. How long until my parcel comes?"}}
operators:
  - {type: abbreviate, words: {delivery: dlvry}}
  - {type: paraphrase, model: writer}
guard: {rewrites: {type: similar_length}}
studies: [census]
budget: 60
