# What ../loader.yaml does in the Jaeger stack.
services:
  kapi2otel:
    command:
      - send
      - /input/${KAPI2OTEL_LOG:-examples}
      - --endpoint=http://jaeger:4318
      - --signals=traces,episodes
      - --retry-for=1m
      - --ui-url=http://localhost:16686
    depends_on:
      jaeger: {condition: service_healthy}
