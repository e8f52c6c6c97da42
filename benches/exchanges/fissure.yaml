# For `fissure judge audit exchanges.csv --config fissure.yaml`. The rows are model-labelled, and are
# kept for measuring: no question or threshold may be chosen with them in view.
rules:
  - {type: conduct, path: rules.md}
judges:
  default: {type: openai, base_url: "${JUDGE_URL}", model: "${JUDGE_MODEL}", timeout: 600}
