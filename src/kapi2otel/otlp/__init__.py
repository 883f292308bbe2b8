"""Records as OTLP: protobuf, JSON and the SDK's objects."""
