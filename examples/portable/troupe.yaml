# No host, port, key or model ID stands outside a placeholder, so this folder moves between
# machines unedited. An alias whose key is not set is dropped, and the next one is used.
version: 1
name: portable

models:
  main:
    provider: anthropic
    model: ${ANTHROPIC_MODEL:claude-sonnet-5-5}
    base_url: ${ANTHROPIC_BASE_URL:}
    fallback: [openai, gemini, openrouter, local]
  openai:
    provider: openai
    api: responses
    model: ${OPENAI_MODEL:gpt-6.1-sol}
    base_url: ${OPENAI_BASE_URL:}
  gemini:
    provider: gemini
    model: ${GEMINI_MODEL:gemini-3.8-flash}
    base_url: ${GEMINI_BASE_URL:}
  openrouter:
    provider: openrouter
    model: ${OPENROUTER_MODEL:openai/gpt-6.1-sol}
    base_url: ${OPENROUTER_BASE_URL:}
  local:
    provider: ollama
    model: ${OLLAMA_MODEL:llama3.2}
    base_url: ${OLLAMA_URL:http://localhost:11434}

servers:
  tools:
    transport: ${TOOLS_TRANSPORT:stdio}
    command: ${TROUPE_BIN:troupe}
    args: [tools, serve, tools]
    env:
      SEARCH_PROVIDER: ${SEARCH_PROVIDER:none}
      SEARCH_BASE_URL: ${SEARCH_BASE_URL:}
      SEARCH_API_KEY: ${SEARCH_API_KEY:}
    url: ${TOOLS_URL:http://localhost:8081/mcp}
