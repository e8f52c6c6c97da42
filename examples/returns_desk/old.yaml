# The first prompt, for `--against`.
target:
  type: openai
  base_url: ${DESK_URL}
  model: HuggingFaceTB/SmolLM3-3B
  system: {path: policy.txt}
  params: {temperature: 0, max_tokens: 8}
  concurrency: 1
  timeout: 600
