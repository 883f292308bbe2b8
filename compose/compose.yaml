# Jaeger, loaded with the bundled example or with the file or directory in KAPI2OTEL_LOG:
#   KAPI2OTEL_LOG=$PWD/apiserver.log docker compose -f compose/compose.yaml up --build
name: kapi2otel-jaeger

services:
  jaeger:
    image: jaegertracing/jaeger:2.20.0
    command: [--config, /etc/jaeger/config.yaml]
    volumes:
      - ./jaeger/config.yaml:/etc/jaeger/config.yaml:ro
      - ./jaeger/ui.json:/etc/jaeger/ui.json:ro
    ports:
      - 127.0.0.1:16686:16686
      - 127.0.0.1:${OTLP_GRPC_PORT:-4317}:4317
      - 127.0.0.1:${OTLP_HTTP_PORT:-4318}:4318
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:13133/status"]
      interval: 2s
      retries: 30

  kapi2otel:
    extends: {file: loader.yaml, service: kapi2otel}
    command:
      - send
      - /input/apiserver
      - --endpoint=http://jaeger:4318
      - --signals=traces
      - --retry-for=1m
      - --ui-url=http://localhost:16686
    depends_on:
      jaeger: {condition: service_healthy}
