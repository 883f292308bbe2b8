"""One module for each kind of episode. To add a kind, write its module and give it a row here."""

from kapi2otel.diagnose.detectors import (
    admission,
    aggregated_api,
    authentication,
    authorization,
    etcd,
    exhausted,
    heavy_client,
    leader_lost,
    node_connection,
    restart,
    slower,
    storage,
    throttled,
    timeouts,
    unreachable,
    watch_storm,
    webhook,
)

# In the order in which they run. The last few use what the others found.
DETECTORS = {
    module.DETECTOR.kind: module.DETECTOR
    for module in (
        restart,
        etcd,
        storage,
        webhook,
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
        timeouts,
    )
}
