"""The numbers that the diagnosis shares, each with its reason. `make docs` prints them."""

from kapi2otel.model.units import MINUTE, SECOND

# Kubernetes' own
LONG = 2 * SECOND  # A wait of this length fails the apiserver's health check of etcd.
BLIP = 10 * SECOND  # Trouble that is briefer than a leader's deadline is ridden out.
START_UP = 30 * SECOND  # Informers fill, and post-start hooks run, within this time of a start.
NODE_GRACE = 40 * SECOND  # A node that has not renewed its lease for this long is marked.
RETRY_GAP = 65 * SECOND  # A controller tries again within a minute, so a longer pause ends a burst.
BACK_OFF = 330 * SECOND  # The kubelet restarts a crashing container within five minutes.

# Ours
TRAIL = 3 * SECOND  # Calls that were caught in a stall end a little after it.
LASTING = 20 * SECOND  # A new API or binding takes up to this long to work.
OUTAGE = 30 * SECOND  # A client that is not served for this long has missed several tries.
JOB = 10 * MINUTE  # A user who has been there for less may be one job of a build.
LONG_INPUT = 30 * MINUTE  # A shorter input may be the middle of an outage.
FEW = 3  # Fewer than this may be chance.
SEVERAL = 5  # This many are more than one client's retries.
MANY = 10  # This many show a pattern.
FLOOD = 100  # This many matter on a server of any size.
NOISE_SHARE = 0.01  # A busy server always has this share of bad requests.
FELT_SHARE = 0.05  # This share of a replica's requests is felt by its clients.
SURGE = 4  # A rate that is this many times the usual peak is new.
