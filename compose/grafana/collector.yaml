service:
  pipelines:
    traces: {receivers: [otlp], exporters: [otlp_grpc/tempo]}
    logs: {receivers: [otlp], exporters: [otlp_http/loki]}
    metrics: {receivers: [otlp], exporters: [otlp_http/prometheus]}

receivers:
  otlp:
    protocols:
      grpc: {endpoint: "0.0.0.0:4317"}
      http: {endpoint: "0.0.0.0:4318"}

# With no queue and no batch processor, the Collector answers only once its backend has. So it holds
# nothing that a restart could lose, and a failure goes back to kapi2otel, which retries.
exporters:
  otlp_grpc/tempo:
    endpoint: tempo:4317
    tls: {insecure: true}
    sending_queue: {enabled: false}
    retry_on_failure: {enabled: false}
  otlp_http/loki:
    endpoint: http://loki:3100/otlp
    sending_queue: {enabled: false}
    retry_on_failure: {enabled: false}
  otlp_http/prometheus:
    endpoint: http://prometheus:9090/api/v1/otlp
    sending_queue: {enabled: false}
    retry_on_failure: {enabled: false}
