# For Tempo 3.0 only. 175200h is 20 years; the slack must not reach back past 1970.
server:
  http_listen_port: 3200

distributor:
  receivers:
    otlp:
      protocols:
        grpc: {endpoint: "0.0.0.0:4317"}
        http: {endpoint: "0.0.0.0:4318"}

live_store:
  wal:
    ingestion_time_range_slack: 175200h  # index old spans under their own time
  complete_block_timeout: 175200h        # or a clean-up may delete them before they are flushed
  max_block_duration: 10s                # make them searchable soon

backend_worker:
  compaction:
    block_retention: 175200h             # counted from the spans' time, not from their arrival

query_frontend:
  search: {max_duration: 0s}
  metrics: {max_duration: 0s}

storage:
  trace:
    backend: local
    local: {path: /var/tempo/blocks}
    wal: {path: /var/tempo/wal}
    blocklist_poll: 5s

overrides:
  defaults:
    ingestion:
      max_traces_per_user: 0             # past the default of 10,000, traces are silently dropped

usage_report:
  reporting_enabled: false
