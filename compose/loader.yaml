# The service that loads a log, shared by both stacks.
services:
  kapi2otel:
    build:
      context: ..
      dockerfile: compose/Dockerfile
    user: ${KAPI2OTEL_USER:-65532:65532}
    read_only: true
    cap_drop: [ALL]
    tmpfs: [/tmp]
    volumes:
      - type: bind
        source: ${KAPI2OTEL_LOG:-../examples}
        target: /input/apiserver
        read_only: true
        bind:
          create_host_path: false
