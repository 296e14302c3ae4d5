version: 1
name: audit

models:
  # These replies are played, so that the example needs no key. Add --model to have a real one write the code.
  demo:
    provider: script
    replies:
      - call:
          tool: troupe__run_code
          arguments:
            code: |
              const {orders} = await tools.orders__list_orders()
              const seen = new Set()
              const twice = orders.filter((o) => seen.has(o.cart) || !seen.add(o.cart))
              for (const o of twice) await tools.orders__refund_order({id: o.id, amount: o.total})
              return {checked: orders.length, refunded: twice.map((o) => o.id)}
      - {when: failed, text: "I could not finish. {{ last }}"}
      - {when: not failed, text: "The audit is done: {{ last }}"}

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
  auditor:
    description: Finds carts that were charged twice, and refunds the second charge.
    model: demo
    instructions: Two orders with one cart are a double charge. Refund the later one. There are thousands of orders.
    tools: [orders__*]
    code: true
    approve:
      - {tool: orders__refund_order, when: args.amount > 100, by: manager, timeout: 20h}
    limits: {cost: 2.00, time: 30m}
    examples:
      - Refund every double charge.

triggers:
  nightly:
    agent: auditor
    cron: "0 2 * * *"
    timezone: Europe/Lisbon
    input: Refund every double charge.
