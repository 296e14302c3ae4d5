version: 1
agent: desk
input: Buy oat milk
turns:
  - calls:
      - tool: mem__add
        arguments: {text: Buy oat milk}
        result: '{"id":"mem-6942a9ef98fda700af7b2811","text":"Buy oat milk","createdOrdinal":1}'
        structured: {id: mem-6942a9ef98fda700af7b2811, text: Buy oat milk, createdOrdinal: 1}
        took: 5ms
    usage: {input_tokens: 297, output_tokens: 8}
  - calls:
      - tool: team_mcp__clerk
        arguments: {message: 6 * 7}
        run:
          agent: desk/clerk
          turns:
            - calls:
                - tool: toolbox__calculate
                  arguments: {expression: 6 * 7}
                  approval: {decision: approve, by: --yes}
                  result: "42"
              usage: {input_tokens: 365, output_tokens: 11}
            - {text: It is 42., usage: {input_tokens: 375, output_tokens: 3}}
    usage: {input_tokens: 325, output_tokens: 9}
  - {text: It is 42., usage: {input_tokens: 335, output_tokens: 3}}
expect:
  status: completed
  output: {equals: It is 42.}
  calls:
    - {tool: mem__add, arguments: {text: Buy oat milk}}
    - {tool: team_mcp__clerk}
    - {tool: toolbox__calculate, arguments: {expression: 6 * 7}}
  max_turns: 6
instructions: {desk: Lead., desk/clerk: Count.}
tools:
  - name: mem__add
    description: Save something for the team to remember.
    input:
      type: object
      properties: {text: {type: string}, tags: {type: array, items: {type: string}}}
      required: [text]
    idempotent: true
  - name: mem__get
    description: Get one memory by its id.
    input: {type: object, properties: {id: {type: string}}, required: [id]}
    read_only: true
  - name: mem__search
    description: Find memories by their words, best first.
    input:
      type: object
      properties:
        query: {type: string, description: plain words}
        limit: {type: integer, minimum: 0, description: 10 by default}
      required: [query]
    read_only: true
  - name: mem__list_recent
    description: List memories, newest first.
    input:
      type: object
      properties: {limit: {type: integer, minimum: 0, description: 10 by default}}
    read_only: true
  - name: mem__delete
    description: Forget one memory.
    input: {type: object, properties: {id: {type: string}}, required: [id]}
    idempotent: true
  - name: mem__complete_task
    description: Acknowledge that a task is done. This stores nothing.
    input:
      type: object
      properties:
        taskId: {type: string}
        relatedTaskId: {type: string, description: a task for the result to point at}
      required: [taskId]
    idempotent: true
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
