# The tools server is a service of its own, which takes a token.
servers:
  tools:
    transport: http
    headers: {Authorization: "Bearer ${TOOLS_TOKEN}"}
    required: true
