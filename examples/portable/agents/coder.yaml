description: Writes a small piece of code.
model: main
prompt: prompts/coder.md
tools: [run_shell_safe]
output: contracts/code.json
limits: {turns: 6, time: 3m}
examples: [Write a Go function that reverses a string.]
