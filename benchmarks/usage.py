"""Run a command, and print its CPU seconds (children included) and its largest process in KiB."""

import os
import sys

quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(
    os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0
)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
