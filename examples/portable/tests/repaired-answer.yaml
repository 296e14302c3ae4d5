version: 1
description: An answer in prose is sent back, and the next meets the contract.
agent: reviewer
input: 'def mean(xs): return sum(xs) / len(xs)'
turns:
  - text: It divides by zero when the list is empty.
    usage: {input_tokens: 96, output_tokens: 11}
  - text: '{"approved": false, "problems": ["It divides by zero when the list is empty."]}'
    usage: {input_tokens: 130, output_tokens: 20}
expect:
  status: completed
  output: {holds: not output.approved && len(output.problems) > 0}
  max_turns: 4
instructions: {reviewer: Review the work. Approve it only if you find nothing that must change.}
