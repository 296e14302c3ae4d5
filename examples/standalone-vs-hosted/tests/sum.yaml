version: 1
agent: reckoner
input: What is 6 * 7?
turns:
  - calls:
      - tool: toolbox__calculate
        arguments: {expression: 6 * 7}
        approval: {decision: approve, by: --yes}
        result: "42"
    usage: {input_tokens: 82, output_tokens: 11}
  - {text: It is 42., usage: {input_tokens: 92, output_tokens: 3}}
expect:
  status: completed
  output: {equals: It is 42.}
  calls:
    - {tool: toolbox__calculate, arguments: {expression: 6 * 7}}
  max_turns: 4
instructions: {reckoner: Use the calculator for every sum.}
tools:
  - name: toolbox__calculate
    description: Work out an arithmetic expression. Whole numbers are exact.
    input:
      type: object
      properties:
        expression:
          type: string
          description: numbers, + - * / % ^, parentheses and sqrt(), such as (2 + 3) * 4
      required: [expression]
      additionalProperties: false
    read_only: true
