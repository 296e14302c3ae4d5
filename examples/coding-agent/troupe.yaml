version: 1
name: coding-agent

# The model plays these replies, so that the example needs no key. The commands are real.
# Add --model to use a real one.
models:
  demo:
    provider: script
    replies:
      - call: {tool: troupe__load_skill, arguments: {name: fix-a-test}}
      - call: {tool: shell__run_shell_safe, arguments: {command: go test ./..., timeout_seconds: 300}}
      - call: {tool: shell__run_shell_safe, arguments: {command: cat bill.go}}
      - call:
          tool: shell__run_shell_safe
          arguments:
            command: sed -i 's|shares\[i\] = cents / people$|&\n\t\tif i < cents%people {\n\t\t\tshares[i]++\n\t\t}|' bill.go
      - call: {tool: shell__run_shell_safe, arguments: {command: git diff --stat}}
      - call: {tool: shell__run_shell_safe, arguments: {command: go test ./..., timeout_seconds: 300}}
      - when: last.ok && last.data.exit_code == 0
        text: Split dropped the cents that were left over. It now hands them out, and the tests pass.
      - "The tests still fail: {{ last }}"

servers:
  # Commands can change repo/ and nothing else, and have no network. Allowing go and git
  # also lets them read their own installations.
  shell:
    builtin: tools
    env:
      SHELL_WORKDIR: repo
      SHELL_ALLOWLIST: go gofmt git ls cat grep sed

agents:
  coder:
    description: Fixes a failing test in a Go repository.
    prompt: [repo/AGENTS.md]
    instructions: Work in small steps. Edit files with sed. End by saying what was wrong, and whether the tests pass.
    skills: [skills]
    tools: [shell__run_shell_safe]
    limits: {turns: 40, time: 20m}
    examples: [Fix the failing test.]
