version: 1
name: go-service

models:
  # A script, so that the example needs no key.
  demo:
    provider: script
    replies:
      - call: {tool: add_credit, arguments: {amount: 80}}
      - {when: failed, text: "Sorry, I could not add that credit."}
      - {when: not failed, text: "Your balance is now {{ last }}."}

agents:
  billing:
    public: true
    model: demo
    instructions: Help the customer. Make up for a late delivery with credit.
    tools: [add_credit] # a Go function, in main.go
    approve:
      - {tool: add_credit, when: args.amount > 50, by: manager}
