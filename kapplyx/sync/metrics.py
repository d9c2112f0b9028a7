"""The vitals in Prometheus's text format. Importing this needs the extra `metrics`."""

from collections.abc import Iterator

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from kapplyx.sync.vitals import Vitals


class Metrics:
    content_type = CONTENT_TYPE_PLAIN_0_0_4

    def __init__(self, vitals: Vitals) -> None:
        self._vitals = vitals
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        vitals = self._vitals
        for name, text, label, counts in (
            ("actions", "Objects written, skipped or failed.", "action", vitals.actions),
            ("passes", "Passes that have ended.", "outcome", vitals.passes),
        ):
            counter = CounterMetricFamily(f"kapplyx_sync_{name}", text, labels=[label])
            for key, count in counts.items():
                counter.add_metric([key], count)
            yield counter
        for name, text, value in (
            ("last_success_timestamp_seconds", "When a pass last succeeded, or 0.", vitals.last_success),
            ("objects", "Objects wanted.", vitals.wanted),
            ("input_broken", "Whether the last good input stands in for broken files.", vitals.broken),
            ("paused", "Whether the set's record was paused when it was last read.", vitals.paused),
            ("behind", "Whether this replica waits for its files to catch up with another's.", vitals.behind),
        ):
            yield GaugeMetricFamily(f"kapplyx_sync_{name}", text, value=value)
