# A saved run, which `troupe test` replays. To add one: troupe runs save last tests/NAME.yaml
version: 1
agent: assistant
input: How many words are in this question?
turns:
  - calls:
      - tool: toolbox__word_count
        arguments: {text: 'How many words are in this question?'}
        result: "7"
    usage: {input_tokens: 192, output_tokens: 17}
  - text: I am a script, so I can only count. Your message has 7 words.
    usage: {input_tokens: 209, output_tokens: 16}
expect:
  status: completed
  output: {contains: "7"}
  calls: [toolbox__word_count]
  max_turns: 4
instructions: {assistant: 'Answer briefly. Use your tools to calculate and count, and never guess.'}
tools:
  - name: toolbox__current_time
    description: Get the date and time now.
    input:
      type: object
      properties:
        timezone: {type: string, description: an IANA zone such as Europe/Paris; UTC by default}
      additionalProperties: false
    read_only: true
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
  - name: toolbox__word_count
    description: Count the words in a text, as separated by white space.
    input:
      type: object
      properties: {text: {type: string}}
      required: [text]
      additionalProperties: false
    read_only: true
