version: 1
name: sorter

models:
  # A script, so that the example needs no key. It follows the instructions to the letter: it answers
  # with the first team whose line has a word that is in the message.
  demo:
    provider: script
    price: {input: 3, output: 15}
    replies:
      - >-
        {{ let rules = map(filter(split(instructions, "\n"), # contains ": "), split(#, ": "));
           find(rules, any(split(#[1], ", "), lower(input) contains #))?.[0] ?? "other" }}

agents:
  sorter:
    description: Sorts a customer's message to a team.
    model: demo
    instructions: |
      Name the first team whose topics fit the customer's message, or else "other". Answer with one word.
      billing: refund, invoice
      delivery: parcel, courier
    examples:
      - Where is my parcel?
