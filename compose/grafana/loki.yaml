auth_enabled: false

server:
  http_listen_port: 3100
  grpc_server_max_recv_msg_size: 16777216

common:
  instance_addr: 127.0.0.1
  path_prefix: /loki
  replication_factor: 1
  ring:
    kvstore: {store: inmemory}
  storage:
    filesystem: {chunks_directory: /loki/chunks, rules_directory: /loki/rules}

schema_config:
  configs:
    - from: "2014-01-01"  # must precede the data, and Kubernetes is younger
      store: tsdb
      object_store: filesystem
      schema: v13
      index: {prefix: index_, period: 24h}

ingester:
  # Old records cannot be found until their chunk is flushed.
  chunk_idle_period: 10s
  flush_check_period: 5s

limits_config:
  reject_old_samples: false
  shard_streams:
    time_sharding_enabled: true  # take a log that is older than one sent before it
  max_query_length: 0s
  split_queries_by_interval: 720h  # or a search over years becomes one query for each hour
  ingestion_rate_mb: 64
  ingestion_burst_size_mb: 64
  per_stream_rate_limit: 64MB
  per_stream_rate_limit_burst: 64MB

analytics:
  reporting_enabled: false
