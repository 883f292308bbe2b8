"""Every ceiling on unfinished input, with the reason for its value. docs/inputs.md lists them."""

MIB = 1 << 20

# An audit event that holds both bodies of the largest object the apiserver takes is about 6 MiB.
ENTRY_CHARACTERS = 16 * MIB

# The apiserver nests three or four deep. This also keeps recursion far from Python's limit.
NESTING_DEPTH = 100

# An entry can be continued until this many later ones have begun, so no more blocks are ever open.
# Merged replicas put a handful of entries inside a block.
OPEN_ENTRIES = 2_000

# A JSON document up to this size is decoded whole, which forgives more damage. A larger one is
# taken apart.
WHOLE_DOCUMENT = 4 * MIB

# A gzipped log in a tar.gz in a zip is four layers.
ARCHIVE_DEPTH = 6

# A pod's log in a cloud export has two envelopes.
ENVELOPE_DEPTH = 8

# How far a pipe is read ahead for its form, year and zone.
PIPE_LOOKAHEAD_BYTES = 8 * MIB
PIPE_LOOKAHEAD_SECONDS = 2.0

# Inputs that are read side by side; below the usual limit of 256 open files on macOS.
OPEN_INPUTS = 200

# Requests that wait for a join. The apiserver runs at most 600 at once by default.
PENDING_JOINS = 5_000

# Tempo cuts a longer attribute value without a mark, even inside a character.
VALUE_BYTES = 2_048

# Loki takes 128 attributes a record.
ATTRIBUTES = 120

# A longer entry is sent as several records. At four bytes a character this fits Loki's 256 KB.
BODY_CHARACTERS = 60_000

# Records that `replay --speed` holds to put them in order. Past this the earliest go out anyway.
PACED_RECORDS = 20_000

# Text in hand from all open inputs together. Each has several times its share in entries.
TEXT_IN_HAND = 4 * MIB

# What a worker is given at once from files. Many like lines count as one entry.
GATHERED_TEXT = 2 * MIB
GATHERED_ENTRIES = 200

# Timeout lines that wait for the request that they name, which ends within moments.
PENDING_TIMEOUTS = 5_000

# Episodes in a report. The major ones are kept first.
EPISODES = 200

# Traces of etcd's that wait for the request that they served.
PENDING_ETCD_TRACES = 20_000

# Batches that a follower holds to try again. Past this, reading waits for the endpoint.
SET_ASIDE_BYTES = 16 * MIB

# What the store may hold in memory, where the machine has twice as much. The rest is in its
# scratch folder. With what Python holds besides, a run stays under a gigabyte.
STORE_MEMORY = 640 * MIB

# Rows that wait as text before the store takes them in.
UNLOADED_ROWS_BYTES = 16 * MIB

# Fast requests that got a 5xx or a 429 and become spans, in each minute, for each operation and
# status. In a flood the others would add nothing, and would crowd the slow ones out of a backend.
FAILURES_A_MINUTE = 20


ROWS = 50  # of each table and list in the JSON and the page, unless --top says otherwise


SERIES = 500  # of each metric and replica. The rest share one
