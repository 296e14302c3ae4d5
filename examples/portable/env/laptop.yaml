# troupe starts the tools server itself, and runs are kept short.
agents:
  researcher: {limits: {turns: 4}}
