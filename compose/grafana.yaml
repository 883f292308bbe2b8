# A Collector in front of Tempo, Loki and Prometheus, and Grafana on http://localhost:3000:
#   KAPI2OTEL_LOG=apiserver.log docker compose -f compose/grafana.yaml up --build
name: kapi2otel-grafana

# Docker hands its own proxy settings to every container.
x-no-proxy: &no-proxy
  no_proxy: &names localhost,127.0.0.1,collector,tempo,loki,prometheus
  NO_PROXY: *names

services:
  kapi2otel:
    extends: {file: ../compose.loader.yaml, service: kapi2otel}
    # The Collector's image has nothing to run a health check with, so the loader waits by retrying.
    command:
      - send
      - /input/${KAPI2OTEL_LOG:-examples}
      - --endpoint=http://collector:4318
      - --signals=traces,logs,episodes,metrics
      - --retry-for=2m
      - --grafana-url=http://localhost:3000
    depends_on: [collector]

  collector:
    image: otel/opentelemetry-collector-contrib:0.159.0
    environment: *no-proxy
    volumes:
      - ./grafana/collector.yaml:/etc/otelcol-contrib/config.yaml:ro
    ports:
      - 127.0.0.1:${OTLP_GRPC_PORT:-4317}:4317
      - 127.0.0.1:${OTLP_HTTP_PORT:-4318}:4318
    depends_on:
      tempo: {condition: service_healthy}
      loki: {condition: service_started}
      prometheus: {condition: service_started}

  tempo:
    image: grafana/tempo:3.0.2
    environment: *no-proxy
    command: [-config.file=/etc/tempo.yaml]
    volumes:
      - ./grafana/tempo.yaml:/etc/tempo.yaml:ro
      - tempo:/var/tempo
    healthcheck:
      test: [CMD, /tempo, -health]
      interval: 2s
      retries: 60
    stop_grace_period: 1m  # Tempo takes 30 s to stop

  loki:
    image: grafana/loki:3.7.6
    environment: *no-proxy
    # By default it takes nothing once its disk is 90% full, and the Collector hides that.
    command: [-config.file=/etc/loki/config.yaml, -ingester.wal-disk-full-threshold=0]
    volumes:
      - ./grafana/loki.yaml:/etc/loki/config.yaml:ro
      - loki:/loki

  prometheus:
    image: prom/prometheus:v3.12.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.enable-otlp-receiver
      - --enable-feature=exemplar-storage,promql-extended-range-selectors
    volumes:
      - ./grafana/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:13.0.1
    environment:
      <<: *no-proxy
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor  # Explore needs it
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/slow-requests.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    ports:
      - 127.0.0.1:3000:3000
    depends_on: [tempo, loki, prometheus]

volumes:
  tempo:
  loki:
  prometheus:
