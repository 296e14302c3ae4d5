# Here the server guards refunds, by asking a question of its own, and troupe has no rule.
servers:
  orders: {args: [run, ./orders, -confirm]}
agents:
  support: {approve: none}
