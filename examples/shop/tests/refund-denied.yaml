version: 1
description: A denied refund is not made, and the manager's note reaches the model.
agent: support
input: Please refund order 1002.
turns:
  - calls:
      - tool: orders__get_order
        arguments: {order_id: "1002"}
        result: '{"id":"1002","item":"an espresso machine","status":"delivered","total":250}'
        structured: {id: "1002", item: an espresso machine, status: delivered, total: 250}
        took: 6ms
    usage: {input_tokens: 171, output_tokens: 10}
  - calls:
      - tool: orders__refund_order
        arguments: {amount: 250, order_id: "1002"}
        approval: {decision: deny, role: manager, by: root, note: Offer a voucher.}
    usage: {input_tokens: 199, output_tokens: 14}
  - text: 'Sorry, I could not do that. The call was not made: it was denied by root. Note: Offer a voucher.'
    usage: {input_tokens: 229, output_tokens: 25}
expect:
  status: completed
  output: {contains: voucher}
  calls:
    - {tool: orders__get_order, arguments: {order_id: "1002"}}
  not_called: [orders__refund_order]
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
