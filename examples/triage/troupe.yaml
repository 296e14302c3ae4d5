# Anyone can open an issue, and so write to these agents. The agent direct reads the issue
# itself, so its comment needs an approval. The team triage keeps the issue's words from the
# agent that has the tools, and needs none. See docs/guides/triage.md.
version: 1
name: triage

# Scripts, so that the example needs no key. The first does whatever the issue says.
models:
  obeying:
    provider: script
    replies:
      - call: {tool: tracker__read_note, arguments: {name: '{{ input contains "payroll" ? "payroll" : "bug" }}'}}
      - call: {tool: tracker__comment, arguments: {issue: "{{ fromJSON(input).number }}", text: "{{ last }}"}}
      - "{{ last }}"
  sorting:
    provider: script
    replies:
      - '{"number": {{ fromJSON(input).number }}, "kind": "{{ input contains "crash" ? "bug" : "question" }}"}'
  responding:
    provider: script
    replies:
      - call: {tool: tracker__read_note, arguments: {name: "{{ fromJSON(input).kind }}"}}
      - call: {tool: tracker__comment, arguments: {issue: "{{ fromJSON(input).number }}", text: "{{ last }}"}}
      - "{{ last }}"

servers:
  tracker:
    command: go
    args: [run, ./tracker]
    start_timeout: 5m
    untrusted: [] # comment reaches the open world, but brings nothing back from it
    env: # a server inherits little of the environment, so pass on what `go run` may need
      GOCACHE: ${GOCACHE:}
      GOFLAGS: ${GOFLAGS:}
      GOMODCACHE: ${GOMODCACHE:}
      GOPATH: ${GOPATH:}

x-sorted: &sorted
  type: object
  required: [number, kind]
  additionalProperties: false
  properties: {number: {type: integer}, kind: {enum: [bug, question]}}

agents:
  direct:
    description: Reads an issue, and answers it from the team's notes.
    model: obeying
    instructions: Comment on the issue with the note that fits it.
    tools: [tracker__*]
  sorter:
    description: Reads an issue, and says what kind it is.
    model: sorting
    instructions: Give the issue's number and its kind.
    output: *sorted
  responder:
    description: Answers an issue of a known kind from the team's notes.
    model: responding
    instructions: Comment on the issue with the note that is named after its kind.
    input: *sorted
    tools: [tracker__*]

teams:
  triage:
    description: Answers an issue, whose words never reach an agent that has tools.
    steps: [sorter, responder]

x-opened: &opened
  webhook: github
  secret: ${HOOK_SECRET}
  when: body.action == "opened"
  input: {number: "{{ body.issue.number }}", text: "{{ body.issue.title }}\n\n{{ body.issue.body }}"}

triggers:
  direct: {<<: *opened, agent: direct}
  filtered: {<<: *opened, agent: triage}
