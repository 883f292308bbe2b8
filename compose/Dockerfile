# Build from the repository's root: docker build -f compose/Dockerfile -t kapi2otel:0.3.0 .
FROM python:3.13.7-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY grammar grammar
COPY src src
RUN python -m venv /opt/kapi2otel && /opt/kapi2otel/bin/pip install --no-cache-dir .

FROM python:3.13.7-slim
COPY --from=build /opt/kapi2otel /opt/kapi2otel
# The loader's path may go through this folder and out again, as /input/../logs does.
WORKDIR /input
USER 65532:65532
ENTRYPOINT ["/opt/kapi2otel/bin/kapi2otel"]
