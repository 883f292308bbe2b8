service:
  pipelines:
    traces: {receivers: [otlp], exporters: [otlp_grpc/tempo]}
    logs: {receivers: [otlp], exporters: [otlp_http/loki]}

receivers:
  otlp:
    protocols:
      grpc: {endpoint: "0.0.0.0:4317"}
      http: {endpoint: "0.0.0.0:4318"}

# There is no batch processor: kapi2otel's batches already fit every hop. A full queue makes the
# sender wait instead of dropping.
exporters:
  otlp_grpc/tempo:
    endpoint: tempo:4317
    tls: {insecure: true}
    sending_queue: {queue_size: 100, block_on_overflow: true}
    retry_on_failure: {max_elapsed_time: 0s}
  otlp_http/loki:
    endpoint: http://loki:3100/otlp
    # One consumer keeps each stream's records in order.
    sending_queue: {queue_size: 100, block_on_overflow: true, num_consumers: 1}
    retry_on_failure: {max_elapsed_time: 0s}
