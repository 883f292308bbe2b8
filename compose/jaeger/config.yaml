# Jaeger needs no file to run, but a UI configuration can be named only in a complete one.
service:
  extensions: [jaeger_storage, jaeger_query, healthcheckv2]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]

receivers:
  otlp:
    protocols:
      grpc: {endpoint: "0.0.0.0:4317"}
      http: {endpoint: "0.0.0.0:4318"}

exporters:
  jaeger_storage_exporter: {trace_storage: memory}

extensions:
  jaeger_storage:
    backends:
      memory:
        memory: {max_traces: 100000}
  jaeger_query:
    storage: {traces: memory}
    http: {endpoint: "0.0.0.0:16686"}
    ui: {config_file: /etc/jaeger/ui.json}
  healthcheckv2:
    use_v2: true
    http: {endpoint: "0.0.0.0:13133"}
