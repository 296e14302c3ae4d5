version: 1
name: NAME # keeps its runs, threads and logins together, even if the folder moves

models:
  # A script, so that the pack runs with no key. To use a real model, add
  # --model anthropic/claude-sonnet-5-5 to a command, or name it under the agent.
  demo:
    provider: script
    replies:
      - call: {tool: toolbox__word_count, arguments: {text: "{{ input }}"}}
      - I am a script, so I can only count. Your message has {{ last }} words.

servers:
  toolbox: {builtin: toolbox}
  # Any MCP server fits here:
  # files: {command: npx, args: [-y, "@modelcontextprotocol/server-filesystem", .]}

agents:
  assistant:
    description: Answers questions, with tools for sums, words and the time.
    model: demo
    instructions: Answer briefly. Use your tools to calculate and count, and never guess.
    tools: [toolbox__calculate, toolbox__word_count, toolbox__current_time]
    limits: {turns: 10}
    examples: [How many words are in this question?]
