version: 1
description: A refund of over 100 waits for a manager, and is then made.
agent: support
input: Please refund order 1002.
turns:
  - calls:
      - tool: orders__get_order
        arguments: {order_id: "1002"}
        result: '{"id":"1002","item":"an espresso machine","status":"delivered","total":250}'
        structured: {id: "1002", item: an espresso machine, status: delivered, total: 250}
        took: 7ms
    usage: {input_tokens: 171, output_tokens: 10}
  - calls:
      - tool: orders__refund_order
        arguments: {amount: 250, order_id: "1002"}
        approval: {decision: approve, role: manager, by: root}
        result: '{"id":"1002","refunded":250}'
        structured: {id: "1002", refunded: 250}
        took: 8ms
    usage: {input_tokens: 199, output_tokens: 14}
    took: 1ms
  - text: I have refunded 250 for order 1002.
    usage: {input_tokens: 219, output_tokens: 9}
expect:
  status: completed
  output: {contains: "250"}
  calls:
    - {tool: orders__get_order, arguments: {order_id: "1002"}}
    - {tool: orders__refund_order, arguments: {amount: 250, order_id: "1002"}}
  max_turns: 6
instructions:
  support: Help the customer. Look an order up before you speak of it or refund it, and search the help articles for anything else. If an order is not found, say so, and do not guess.
tools:
  - name: orders__get_order
    description: Look an order up.
    input:
      type: object
      properties: {order_id: {type: string}}
      required: [order_id]
      additionalProperties: false
    read_only: true
  - name: orders__refund_order
    description: Refund an order.
    input:
      type: object
      properties: {order_id: {type: string}, amount: {type: number}}
      required: [order_id, amount]
      additionalProperties: false
    destructive: true
  - name: orders__search_help
    description: Search the help articles.
    input:
      type: object
      properties: {query: {type: string}}
      required: [query]
      additionalProperties: false
    read_only: true
