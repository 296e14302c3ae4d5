version: 1
agent: desk
input: A launch plan
turns:
  - calls:
      - tool: fs__write
        arguments:
          content: |
            # A launch plan

            Ship the beta in June, and launch in September.
          path: plan.md
        result: '{"ok":true,"path":"plan.md"}'
        structured: {ok: true, path: plan.md}
        took: 13ms
    usage: {input_tokens: 995, output_tokens: 28}
  - calls:
      - tool: fs__sync_to_review
        arguments: {path: plan.md}
        result: '{"ok":true,"path":"plan.md"}'
        structured: {ok: true, path: plan.md}
        took: 12ms
    usage: {input_tokens: 1029, output_tokens: 10}
  - calls:
      - tool: team_approval__ask_reviewer
        arguments: {question: 'Is the plan ready?', options: [approve, request-changes], subjectRef: plan.md}
        questions:
          - message: |-
              Is the plan ready?
              About: plan.md
            options: [approve, request-changes]
            reply: {decision: approve, role: reviewer, by: root, answer: request-changes}
        result: '{"id":"appr-ca7i7r2hln3gaikl4ki4","approvalId":"appr-ca7i7r2hln3gaikl4ki4","question":"Is the plan ready?","options":["approve","request-changes"],"subjectTaskId":null,"subjectRef":"plan.md","targetRole":"reviewer","taskId":null,"status":"resolved","verdict":"request-changes","resolvedBy":"root"}'
        structured:
          id: appr-ca7i7r2hln3gaikl4ki4
          approvalId: appr-ca7i7r2hln3gaikl4ki4
          question: Is the plan ready?
          options: [approve, request-changes]
          subjectTaskId: null
          subjectRef: plan.md
          targetRole: reviewer
          taskId: null
          status: resolved
          verdict: request-changes
          resolvedBy: root
        took: 16ms
    usage: {input_tokens: 1045, output_tokens: 31}
  - text: The reviewer did not approve plan.md, so it stays a draft.
    usage: {input_tokens: 1150, output_tokens: 15}
expect:
  status: completed
  output: {equals: 'The reviewer did not approve plan.md, so it stays a draft.'}
  calls:
    - tool: fs__write
      arguments:
        content: |
          # A launch plan

          Ship the beta in June, and launch in September.
        path: plan.md
    - {tool: fs__sync_to_review, arguments: {path: plan.md}}
    - tool: team_approval__ask_reviewer
      arguments: {question: 'Is the plan ready?', options: [approve, request-changes], subjectRef: plan.md}
  max_turns: 8
instructions:
  desk: Write the document to plan.md, publish it for review, and ask the reviewer. Once it is approved, hand it to the summarizer.
tools:
  - name: team_approval__ask_reviewer
    description: Ask a person in the role reviewer to decide. Approves documents before they count.
    input:
      type: object
      properties:
        question: {type: string}
        options:
          type: array
          items: {type: string}
          minItems: 1
          description: the answers to choose from, with the one that approves first
        subjectTaskId: {type: string, description: the task that this is about}
        subjectRef: {type: string, description: the file or other thing that this is about}
      required: [question, options]
    read_only: true
  - name: fs__list
    description: List a folder of the team's workspace; by default, the top one.
    input:
      type: object
      properties: {path: {type: string, description: relative to the workspace}}
    read_only: true
  - name: fs__read
    description: Read a text file.
    input:
      type: object
      properties: {path: {type: string, description: relative to the workspace}}
      required: [path]
    read_only: true
  - name: fs__head
    description: Read the start of a text file.
    input:
      type: object
      properties:
        path: {type: string, description: relative to the workspace}
        maxBytes: {type: integer, minimum: 0, description: 4096 by default}
      required: [path]
    read_only: true
  - name: fs__stat
    description: Get the size and kind of a file or folder.
    input:
      type: object
      properties: {path: {type: string, description: relative to the workspace}}
      required: [path]
    read_only: true
  - name: fs__write
    description: Create or replace a text file, and any folders it needs.
    input:
      type: object
      properties: {path: {type: string, description: relative to the workspace}, content: {type: string}}
      required: [path, content]
    idempotent: true
  - name: fs__append_file
    description: Add text to the end of a file, creating it if need be.
    input:
      type: object
      properties: {path: {type: string, description: relative to the workspace}, content: {type: string}}
      required: [path, content]
  - name: fs__create_directory
    description: Create a folder, and any above it.
    input:
      type: object
      properties: {path: {type: string, description: relative to the workspace}}
      required: [path]
    idempotent: true
  - name: fs__get_download_url
    description: Get a file:// link to a file.
    input:
      type: object
      properties: {path: {type: string, description: relative to the workspace}}
      required: [path]
    read_only: true
  - name: fs__sync_to_review
    description: Copy a file or folder to where people review it.
    input:
      type: object
      properties: {path: {type: string, description: relative to the workspace}}
      required: [path]
    idempotent: true
  - name: fs__sync_from_review
    description: Copy a reviewed file or folder back over the workspace's.
    input:
      type: object
      properties: {path: {type: string, description: relative to the workspace}}
      required: [path]
    idempotent: true
  - name: fs__complete_task
    description: Acknowledge that a task is done. This stores nothing.
    input:
      type: object
      properties:
        taskId: {type: string}
        relatedTaskId: {type: string, description: a task for the result to point at}
      required: [taskId]
    idempotent: true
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
