version: 1
description: An order is looked up, and nothing is changed.
agent: support
input: Where is order 1001?
turns:
  - calls:
      - tool: orders__get_order
        arguments: {order_id: "1001"}
        result: '{"id":"1001","item":"a teapot","status":"on its way","total":35}'
        structured: {id: "1001", item: a teapot, status: on its way, total: 35}
        took: 18ms
    usage: {input_tokens: 170, output_tokens: 10}
  - text: Order 1001 (a teapot) is on its way.
    usage: {input_tokens: 195, output_tokens: 10}
expect:
  status: completed
  output: {contains: on its way}
  calls:
    - {tool: orders__get_order, arguments: {order_id: "1001"}}
  not_called: [orders__refund_order]
  max_turns: 4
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
