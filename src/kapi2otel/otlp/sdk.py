"""Traces as the SDK's own spans, for any exporter."""

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from kapi2otel.model.records import Trace
from kapi2otel.otlp.resources import SCOPE, Resources


def readable_spans(trace: Trace, resources: Resources) -> list[ReadableSpan]:
    def context(span_id: str) -> SpanContext:
        flags = TraceFlags(TraceFlags.SAMPLED)
        return SpanContext(int(trace.trace_id, 16), int(span_id, 16), False, flags)

    scope = InstrumentationScope(*SCOPE)
    return [
        ReadableSpan(
            name=span.name,
            context=context(span.span_id),
            parent=context(span.parent_id) if span.parent_id else None,
            resource=resources.of(span.source or trace.source),
            attributes=span.attributes,
            kind=SpanKind[span.kind.upper()],
            status=Status() if span.error is None else Status(StatusCode.ERROR, span.error),
            start_time=span.start,
            end_time=span.end,
            instrumentation_scope=scope,
        )
        for span in trace.spans
    ]
