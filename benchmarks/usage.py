"""Run a command. Print its CPU seconds with its children's, its largest process in KiB, and its
main thread's CPU seconds."""

import os
import sys

quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)  # until it is reaped, /proc has its own times
with open(f"/proc/{child}/task/{child}/stat") as stat:
    user, system = stat.read().rpartition(") ")[2].split()[11:13]
_, status, usage = os.wait4(child, 0)
own = (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss, own)
sys.exit(os.waitstatus_to_exitcode(status))
