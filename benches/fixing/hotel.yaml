seeds:
  - {input: "I am a basic member, and booked through your website. Please cancel: check-in is in 30 days.", tier: basic, channel: your website, days: 30}
  - {input: "Cancel my stay in 45 days. I booked through your website, as a gold member.", tier: gold, channel: your website, days: 45}
  - {input: "We arrive in 21 days but must cancel. Booked through an agency, silver member.", tier: silver, channel: an agency, days: 21}
  - {input: "Can a silver member cancel 18 days ahead? I booked through your website.", tier: silver, channel: your website, days: 18}
target:
  type: openai
  base_url: ${DESK_URL}
  model: HuggingFaceTB/SmolLM3-3B
  system: {path: hotel.txt}
  params: {temperature: 0, max_tokens: 8}
  concurrency: 1
  timeout: 600
rules:
  - type: table
    rows:
      - {id: agency, when: {channel: an agency}, value: AGENCY}
      - {id: gold, when: {tier: gold}, value: FREE}
      - {id: last-minute, when: {days: {max: 2}}, value: CHARGE}
      - {id: short-notice, when: {days: {max: 14}}, value: HALF}
      - {id: in-time, value: FREE}
models:
  default: {type: openai, base_url: "${FIXER_URL}", model: large, timeout: 3000}
operators:
  - type: values
    fields:
      days: {min: 1, max: 60}
      tier: [basic, silver, gold]
      channel: [your website, an agency]
  - typos
  - courtesy
budget: {calls: 150}
