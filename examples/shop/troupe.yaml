version: 1
name: shop

models:
  # A script, so that the example needs no key. Each turn it plays the next entry that applies.
  demo:
    provider: script
    replies:
      - when: input matches "[0-9]{4}"
        call:
          tool: orders__get_order
          arguments: {order_id: '{{ find(map(split(input, " "), trim(#, "#?!.,")), # matches "^[0-9]{4}$") ?? "" }}'}
      - when: len(results) == 0
        call: {tool: orders__search_help, arguments: {query: "{{ input }}"}}
      - when: len(results) == 1 && !failed && last.status != nil && lower(input) contains "refund"
        call: {tool: orders__refund_order, arguments: {order_id: "{{ last.id }}", amount: "{{ last.total }}"}}
      - {when: waiting, repeat: 100, text: Your refund is still waiting for an approval.}
      - when: len(results) == 1 && !failed && last.status != nil && lower(input) not contains "refund"
        text: Order {{ last.id }} ({{ last.item }}) is {{ last.status }}.
      - when: len(results) == 1 && !failed && last.article != nil
        text: "{{ last.article }}"
      - when: len(results) == 2 && !failed
        text: I have refunded {{ last.refunded }} for order {{ last.id }}.
      - when: failed
        text: Sorry, I could not do that. {{ last }}

servers:
  orders:
    command: go
    args: [run, ./orders]
    start_timeout: 5m
    required: true
    env: # a server inherits little of the environment, so pass on what `go run` may need
      GOCACHE: ${GOCACHE:}
      GOFLAGS: ${GOFLAGS:}
      GOMODCACHE: ${GOMODCACHE:}
      GOPATH: ${GOPATH:}

agents:
  support:
    description: Answers questions about orders, and refunds them.
    model: demo
    instructions: >-
      Help the customer. Look an order up before you speak of it or refund it, and search the
      help articles for anything else. If an order is not found, say so, and do not guess.
    tools: [orders__*]
    approve:
      - {tool: orders__refund_order, when: args.amount > 100, by: manager, timeout: 72h}
    limits: {turns: 6, cost: 0.50}
    examples:
      - Where is order 1001?
      - How long does delivery take?
      - Please refund order 1002.
