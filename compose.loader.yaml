# The service that loads a log, shared by both stacks in compose/. It is here so that a relative
# KAPI2OTEL_LOG starts at the repository, in every release of Compose.
services:
  kapi2otel:
    build:
      context: .
      dockerfile: compose/Dockerfile
    user: ${KAPI2OTEL_USER:-65532:65532}
    environment:
      no_proxy: jaeger,collector
      NO_PROXY: jaeger,collector
      OTEL_RESOURCE_ATTRIBUTES: ${OTEL_RESOURCE_ATTRIBUTES:-}
    read_only: true
    cap_drop: [ALL]
    tmpfs: [/tmp]
    volumes:
      - type: bind
        source: ${KAPI2OTEL_LOG:-./examples}
        target: /input/${KAPI2OTEL_LOG:-examples}  # the name of a file names its instance
        read_only: true
        bind:
          create_host_path: false
