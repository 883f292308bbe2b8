# What ../loader.yaml does in the Grafana stack.
services:
  kapi2otel:
    # The Collector's image has nothing to run a health check with, so the loader waits by retrying.
    command:
      - send
      - /input/${KAPI2OTEL_LOG:-examples}
      - --endpoint=http://collector:4318
      - --signals=traces,logs,episodes
      - --retry-for=2m
      - --grafana-url=http://localhost:3000
    depends_on: [collector]
