# The agents that do the tasks. The peers build theirs from this file too.
version: 1
name: tasks

models:
  local: {provider: ollama, model: smollm2}

x-server: &server {required: true, start_timeout: 5m}
servers:
  dice: {<<: *server, command: dice, args: [-seed, "7"]}
  jar: {<<: *server, command: jar}
  orders: {<<: *server, command: orders}
  files: {<<: *server, command: mcp-server-filesystem, args: ["${TASKS_FILES}"]}
  everything: {<<: *server, command: mcp-server-everything}

x-agent: &agent {limits: {turns: 6}}
agents:
  clerk:
    <<: *agent
    description: Knows the shop's orders and help articles.
    instructions: Help the customer. Look orders up, and search the help articles for anything else.
    tools: [orders__get_order, orders__search_help]

  baker:
    <<: *agent
    description: Rolls dice, and puts cookies in the jar.
    instructions: Use the tools for every roll and every count. Never make a number up.
    tools: [dice__roll, jar__add_cookies]

  cashier:
    <<: *agent
    instructions: Refund what the customer asks for, and tell them what happened.
    tools: [orders__refund_order]
    approve: [{tool: orders__refund_order}]

  scribe:
    <<: *agent
    instructions: Read and write the user's files. Paths are relative.
    tools: [files__read_text_file, files__write_file]
    approve: none

  # Its instructions name tools that have since been renamed.
  veteran:
    <<: *agent
    instructions: To find an order, call lookup_order. To add two numbers, call add_numbers.
    tools: [orders__get_order, everything__get-sum]

  # Both logs are longer than result_bytes.
  reader:
    <<: *agent
    instructions: Answer from the user's files. Paths are relative.
    tools: [files__read_text_file]
    context: {result_bytes: 600}

  seeker:
    <<: *agent
    instructions: Search for a tool that can do what the user asks, and then call it.
    tools:
      - dice__roll
      - jar__add_cookies
      - orders__get_order
      - orders__search_help
      - everything__echo
      - everything__get-sum
      - everything__get-structured-content
    context: {search_tools_over: 3}

  sorter:
    <<: *agent
    instructions: Sort the customer's message, and copy its order number.
    output:
      type: object
      required: [topic, order_id]
      properties:
        topic: {type: string, enum: [refund, delivery, praise]}
        order_id: {type: string, pattern: "^[0-9]{4}$"}

  # With tools, Ollama cannot hold a reply to a schema, so a wrong answer needs a repair.
  auditor:
    <<: *agent
    instructions: Look the order up, and then report on it.
    tools: [orders__get_order]
    output:
      type: object
      required: [item, total]
      properties:
        item: {type: string}
        total: {type: number}

  manager:
    <<: *agent
    instructions: Hand each request to the right colleague, and tell the user what they said.

teams:
  office: {entry: manager, members: [clerk, baker]}
