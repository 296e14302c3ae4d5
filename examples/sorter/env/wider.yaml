# A prompt to try: each team gets more topics.
agents:
  sorter:
    instructions: |
      Name the first team whose topics fit the customer's message, or else "other". Answer with one word.
      billing: refund, invoice, charge, paid
      delivery: parcel, courier, arrive, tracking
