"""The OpenTelemetry resource of each source."""

from collections.abc import Mapping
from functools import lru_cache
from importlib.metadata import version
from typing import NamedTuple

from opentelemetry.sdk.resources import OTELResourceDetector, Resource

from kapi2otel.model.places import OWN_SERVICE, Source
from kapi2otel.model.text import valid_unicode


class Scope(NamedTuple):
    name: str
    version: str


# The version ties a stored span to the rules that inferred its times and causes.
SCOPE = Scope("kapi2otel", version("kapi2otel"))


class Resources:
    """The input's own facts, overridden by the OTEL_* variables, overridden by `given`."""

    def __init__(self, given: Mapping[str, str] | None = None) -> None:
        self._overrides = OTELResourceDetector().detect().merge(Resource(given or {}))
        self.of = lru_cache(maxsize=1024)(self._of)

    def _of(self, source: Source) -> Resource:
        attributes = {
            "service.name": source.service,
            "service.version": source.version,
            "service.instance.id": source.instance,
            "k8s.cluster.name": source.cluster,
            "k8s.node.name": source.node,
            "k8s.namespace.name": source.namespace,
            "k8s.pod.name": source.pod,
            "k8s.container.name": source.container,
        }
        known = {key: valid_unicode(value) for key, value in attributes.items() if value}
        resource = Resource(known).merge(self._overrides)
        is_ours = source.service == OWN_SERVICE
        return resource.merge(Resource({"service.name": OWN_SERVICE})) if is_ours else resource

    def attributes(self, source: Source) -> Mapping[str, str]:
        return {key: str(value) for key, value in self.of(source).attributes.items()}
