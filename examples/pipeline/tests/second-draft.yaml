version: 1
agent: report
input: Orders went from 1200 to 1380 last quarter. How are we doing?
turns:
  - calls:
      - tool: team_mcp__researcher
        run:
          agent: report/researcher
          turns:
            - calls:
                - tool: toolbox__calculate
                  arguments: {expression: (1380 - 1200) / 1200 * 100}
                  result: "15"
              usage: {input_tokens: 101, output_tokens: 16}
              took: 6ms
            - text: 'Orders rose from 1200 to 1380. The growth in percent: 15'
              usage: {input_tokens: 117, output_tokens: 15}
      - tool: team_mcp__skeptic
        run:
          agent: report/skeptic
          turns:
            - text: One customer placed a third of the new orders.
              usage: {input_tokens: 31, output_tokens: 12}
  - calls:
      - tool: team_mcp__writer
        run:
          agent: report/writer
          turns:
            - {text: Orders grew by 15%., usage: {input_tokens: 69, output_tokens: 5}}
  - calls:
      - tool: team_mcp__reviewer
        run:
          agent: report/reviewer
          turns:
            - text: '{"approved": false, "notes": "Name the risk."}'
              usage: {input_tokens: 138, output_tokens: 12}
  - calls:
      - tool: team_mcp__writer
        run:
          agent: report/writer
          turns:
            - text: Orders grew by 15%, but a third of the growth rests on one customer.
              usage: {input_tokens: 114, output_tokens: 18}
  - calls:
      - tool: team_mcp__reviewer
        run:
          agent: report/reviewer
          turns:
            - text: '{"approved": true, "notes": "Ready."}'
              usage: {input_tokens: 150, output_tokens: 10}
    took: 1ms
  - {text: 'Orders grew by 15%, but a third of the growth rests on one customer.'}
expect:
  status: completed
  output: {equals: 'Orders grew by 15%, but a third of the growth rests on one customer.'}
  calls:
    - {tool: team_mcp__researcher}
    - {tool: toolbox__calculate, arguments: {expression: (1380 - 1200) / 1200 * 100}}
    - {tool: team_mcp__skeptic}
    - {tool: team_mcp__writer}
    - {tool: team_mcp__reviewer}
    - {tool: team_mcp__writer}
    - {tool: team_mcp__reviewer}
  max_turns: 12
instructions:
  report: ""
  report/researcher: Find the figures that the task needs. Calculate; never estimate.
  report/reviewer: Approve the report only if it gives both the figures and the risk.
  report/skeptic: Say what could make the obvious answer to the task misleading.
  report/writer: Write a report of two sentences at most, from the research.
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
