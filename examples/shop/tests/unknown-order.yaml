version: 1
description: An order that does not exist is not refunded.
agent: support
input: Where is order 9999?
turns:
  - calls:
      - tool: orders__get_order
        arguments: {order_id: "9999"}
        error: there is no order "9999"
        took: 20ms
    usage: {input_tokens: 170, output_tokens: 10}
  - text: Sorry, I could not do that. there is no order "9999"
    usage: {input_tokens: 185, output_tokens: 14}
expect:
  status: completed
  output: {equals: 'Sorry, I could not do that. there is no order "9999"'}
  calls:
    - {tool: orders__get_order, arguments: {order_id: "9999"}}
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
