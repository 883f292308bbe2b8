# Jaeger alone, for `kapi2otel send`:
#   docker compose -f compose/compose.yaml up -d --wait jaeger
# Or with a loader, for the bundled example or the file or directory in KAPI2OTEL_LOG:
#   KAPI2OTEL_LOG=apiserver.log docker compose -f compose/compose.yaml up --build
name: kapi2otel-jaeger

services:
  kapi2otel:
    extends: {file: ../compose.loader.yaml, service: kapi2otel}
    command:
      - send
      - /input/${KAPI2OTEL_LOG:-examples}
      - --endpoint=http://jaeger:4318
      - --signals=traces,episodes
      - --retry-for=1m
      - --ui-url=http://localhost:16686
    depends_on:
      jaeger: {condition: service_healthy}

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
      # BusyBox obeys http_proxy and ignores no_proxy, hence -Y.
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:13133/status"]
      interval: 2s
      retries: 30
