"""One module for each kind of episode. To add a kind, write its module and give it a row here."""

from kapi2otel.diagnose.detectors import (
    admission,
    aggregated_api,
    authentication,
    authorization,
    etcd_stalls,
    exhausted,
    failing_webhook,
    heavy_client,
    leader_lost,
    node_connection,
    restart,
    slower,
    storage,
    throttled,
    timed_out,
    unreachable,
    watch_storm,
)

# In the order in which they run. The last few use what the others found.
DETECTORS = {
    module.DETECTOR.kind: module.DETECTOR
    for module in (
        restart,
        etcd_stalls,
        storage,
        failing_webhook,
        node_connection,
        aggregated_api,
        heavy_client,
        throttled,
        authentication,
        authorization,
        admission,
        watch_storm,
        exhausted,
        slower,
        unreachable,
        leader_lost,
        timed_out,
    )
}
