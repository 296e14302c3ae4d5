# The portable pack as services. deploy/up sets the tokens, and starts them in order.
name: troupe-${TROUPE_STATION:-production}

x-locked: &locked
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-troupe: &troupe
  <<: *locked
  build: ..
  init: true # reaps what a stdio server leaves behind
  healthcheck:
    test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8080/health"]
    interval: 5s
    timeout: 8s
    start_period: 30s

x-search: &search
  SEARCH_PROVIDER:
  SEARCH_BASE_URL:
  SEARCH_API_KEY:

services:
  orchestrator:
    <<: *troupe
    command: [serve]
    stop_grace_period: 30s # serve drains for 25 s
    ports: ["127.0.0.1:${PORT:-8080}:8080"]
    volumes:
      - ${TROUPE_PACK:-../examples/portable}:/pack:ro
      - data:/var/lib/troupe
    environment: # one with no value is passed on, if it is set
      <<: *search
      TROUPE_STATION: ${TROUPE_STATION:-production}
      TROUPE_TOKEN: ${TROUPE_TOKEN:?set it, or use deploy/up}
      TROUPE_DATABASE_URL:
      TOOLS_URL: http://tools:8080/mcp
      TOOLS_TOKEN: ${TOOLS_TOKEN:?set it, or use deploy/up}
      ANTHROPIC_API_KEY:
      ANTHROPIC_MODEL:
      ANTHROPIC_BASE_URL:
      OPENAI_API_KEY:
      OPENAI_MODEL:
      OPENAI_BASE_URL:
      GEMINI_API_KEY:
      GEMINI_MODEL:
      GEMINI_BASE_URL:
      OPENROUTER_API_KEY:
      OPENROUTER_MODEL:
      OPENROUTER_BASE_URL:
      OLLAMA_MODEL:
      OLLAMA_URL:
    depends_on:
      tools: {condition: service_healthy}
      postgres: {condition: service_healthy, required: false}

  # It gets neither the pack nor a model's key, and publishes no port.
  tools:
    <<: *troupe
    command: [tools, serve, tools, --transport, http]
    environment:
      <<: *search
      TROUPE_TOKEN: ${TOOLS_TOKEN:?set it, or use deploy/up}

  postgres:
    <<: *locked
    profiles: [postgres]
    image: postgres:15-alpine
    user: postgres
    tmpfs: [/tmp, "/var/run/postgresql:mode=1777"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    environment:
      POSTGRES_USER: troupe
      POSTGRES_PASSWORD:
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, troupe]
      interval: 5s
      start_period: 30s

volumes:
  data:
  postgres:
