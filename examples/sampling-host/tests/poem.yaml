version: 1
agent: patron
input: the sea
turns:
  - calls:
      - tool: poet__compose
        arguments: {subject: the sea}
        sampling:
          - text: The tide goes out, and takes the evening with it.
            usage: {input_tokens: 10, output_tokens: 13}
        result: The tide goes out, and takes the evening with it.
        took: 15ms
    usage: {input_tokens: 55, output_tokens: 9}
  - text: 'The poet says: The tide goes out, and takes the evening with it.'
    usage: {input_tokens: 75, output_tokens: 17}
expect:
  status: completed
  output: {equals: 'The poet says: The tide goes out, and takes the evening with it.'}
  calls:
    - {tool: poet__compose, arguments: {subject: the sea}}
  max_turns: 6
instructions: {patron: 'Have the poet compose a line on the subject, and pass it on.'}
tools:
  - name: poet__compose
    description: Compose a line of verse.
    input:
      type: object
      properties: {subject: {type: string}}
      required: [subject]
      additionalProperties: false
    read_only: true
