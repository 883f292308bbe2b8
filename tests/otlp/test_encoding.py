import json

from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.common import capture, flatten, read
from support.receivers import to_json

from kapi2otel import LogRecord, to_readable_spans
from kapi2otel.model.places import Source
from kapi2otel.otlp import jsonlines, protobuf
from kapi2otel.otlp.resources import SCOPE, Resources

VALUES = (
    st.text()
    | st.text("é", min_size=60, max_size=9000)
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
)


def request(source, items):
    return protobuf.encode_request({source: items}, Resources().attributes, SCOPE)


def test_spans_are_encoded_as_the_official_encoder_does():
    traces = read(capture("1.29.4-text-v3"), capture("1.29.4-text-v3", "audit.log")).traces
    assert any(span.error for trace in traces for span in trace.spans)
    for trace in traces:
        exporter = InMemorySpanExporter()
        exporter.export(to_readable_spans(trace))
        official = encode_spans(exporter.get_finished_spans())
        assert (
            ExportTraceServiceRequest.FromString(
                request(trace.source, protobuf.encode_trace(trace))
            )
            == official
        )
        expected = to_json(official)["resourceSpans"][0]["scopeSpans"][0]["spans"]
        assert list(map(json.loads, jsonlines.encode_trace(trace))) == expected


@given(
    st.text() | st.text("é", min_size=60, max_size=9000),
    st.dictionaries(st.text(min_size=1), VALUES),
    st.sampled_from([0, 17]),
)
def test_a_record_survives_both_encodings(body, attributes, severity):
    record = LogRecord(10**18, severity, body, attributes, "ab" * 16, Source())
    message = ExportLogsServiceRequest.FromString(
        request(Source(), [protobuf.encode_record(record)])
    )
    decoded = message.resource_logs[0].scope_logs[0].log_records[0]
    assert (decoded.time_unix_nano, decoded.severity_number, decoded.body.string_value) == record[
        :3
    ]
    assert decoded.trace_id.hex() == record.trace_id
    found = {
        pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in decoded.attributes
    }
    assert found == attributes and list(map(type, found.values())) == list(
        map(type, attributes.values())
    )
    (expected,) = flatten([to_json(message)])
    assert (
        json.loads(jsonlines.encode_record(record)) | {"resource": expected["resource"]} == expected
    )
