version: 1
name: support-chat

# Whoever signs in is a customer, unless the provider gives them a role.
auth:
  oidc:
    issuer: ${ISSUER:http://127.0.0.1:9000}
    audience: urn:example:support-chat
    roles_claim: groups
    client_id: support-chat
    scopes: [chat]
cors:
  - ${PAGE_ORIGIN:http://127.0.0.1:3000}

models:
  # A script, so that the example needs no key. Each turn it plays the next entry that applies.
  demo:
    provider: script
    replies:
      - when: input not matches "[0-9]{4}"
        text: I can look an order up, or refund it. What is its number?
      - when: input matches "[0-9]{4}"
        call:
          tool: orders__get_order
          arguments: {order_id: '{{ find(map(split(input, " "), trim(#, "#?!.,")), # matches "^[0-9]{4}$") ?? "" }}'}
      - when: len(results) == 1 && !failed && lower(input) contains "refund"
        text: I will arrange a refund for {{ last.item }}.
        call: {tool: orders__refund_order, arguments: {order_id: "{{ last.id }}", amount: "{{ last.total }}"}}
      - {when: waiting, repeat: 100, text: Your refund is still waiting for a manager.}
      - when: len(results) == 1 && !failed && lower(input) not contains "refund"
        text: Order {{ last.id }} ({{ last.item }}) is {{ last.status }}.
      - when: len(results) == 2 && !failed
        text: I have refunded {{ last.refunded }} for order {{ last.id }}.
      - when: len(results) == 1 && failed
        text: I cannot find that order among yours.
      - when: len(results) == 2 && failed
        text: Sorry, I could not refund that order.

servers:
  orders:
    command: go
    args: [run, ./orders]
    start_timeout: 5m
    required: true
    shared: true # it keeps nothing for a session, and is told the customer in each call
    env: # a server inherits little of the environment, so pass on what `go run` may need
      GOCACHE: ${GOCACHE:}
      GOFLAGS: ${GOFLAGS:}
      GOMODCACHE: ${GOMODCACHE:}
      GOPATH: ${GOPATH:}

agents:
  support:
    description: Answers a customer's questions about their orders, and refunds them.
    public: true
    model: demo
    instructions: >-
      Help the customer. Look an order up before you speak of it or refund it.
      If an order is not found, say so, and do not guess.
    tools: [orders__*]
    pin:
      orders__*: {customer: user.name} # the model cannot ask for anyone else's order
    approve:
      - {tool: orders__refund_order, when: args.amount > 100, by: manager, timeout: 72h}
    limits: {turns: 6, cost: 0.50}
    examples:
      - What can you do?
