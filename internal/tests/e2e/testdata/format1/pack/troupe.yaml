version: 1
name: format1
models:
  leading:
    provider: script
    replies:
      - when: input == "recall"
        call: {tool: mem__search, arguments: {query: oat}}
      - when: input != "recall"
        call: {tool: mem__add, arguments: {text: "{{ input }}"}}
      - when: input != "recall"
        call: {tool: team_mcp__clerk, arguments: {message: 6 * 7}}
      - "{{ last }}"
  clerical:
    provider: script
    replies:
      - call: {tool: toolbox__calculate, arguments: {expression: "{{ input }}"}}
      - "It is {{ last }}."
servers:
  toolbox: {builtin: toolbox}
agents:
  lead: {model: leading, instructions: Lead.}
  clerk: {model: clerical, instructions: Count., tools: [toolbox__calculate], approve: [toolbox__calculate]}
teams:
  desk: {entry: lead, members: [lead, clerk], builtins: [mem-mcp]}
