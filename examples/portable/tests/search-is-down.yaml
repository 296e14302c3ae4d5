version: 1
description: With no search, the answer names no source.
agent: researcher
input: What changed in the latest MCP revision?
turns:
  - calls:
      - tool: tools__search_web
        arguments: {query: latest MCP revision}
        error: '{"ok":false,"data":null,"error":{"code":"not_configured","message":"search is off: set SEARCH_PROVIDER to searxng, brave or tavily"}}'
        structured:
          ok: false
          data: null
          error:
            code: not_configured
            message: 'search is off: set SEARCH_PROVIDER to searxng, brave or tavily'
        took: 5ms
    usage: {input_tokens: 328, output_tokens: 13}
  - text: '{"summary": "The search failed, so there is nothing that a source supports.", "sources": []}'
    usage: {input_tokens: 373, output_tokens: 24}
expect:
  status: completed
  output: {holds: len(output.sources) == 0}
  calls:
    - {tool: tools__search_web, arguments: {query: latest MCP revision}}
  max_turns: 4
instructions:
  researcher: |-
    Research the question with your tools. State only what a source supports, and list the address of
    each source that you used. If a tool fails, say so in the summary.
tools:
  - name: tools__get_weather
    description: Get a place's weather now, and its forecast.
    input:
      type: object
      properties:
        location:
          type: string
          minLength: 2
          maxLength: 128
          description: a town's name or a postal code
        units:
          type: string
          enum: [metric, imperial]
          description: metric (°C, km/h) by default; imperial is °F and mph
        forecast_days: {type: integer, minimum: 1, maximum: 7, description: 3 by default}
      required: [location]
      additionalProperties: false
    read_only: true
  - name: tools__search_web
    description: Search the web.
    input:
      type: object
      properties:
        query: {type: string, minLength: 2, maxLength: 512}
        max_results: {type: integer, minimum: 1, maximum: 25, description: 5 by default}
        recency_days:
          type: integer
          minimum: 1
          maximum: 3650
          description: only pages from this many days back
      required: [query]
      additionalProperties: false
    read_only: true
