"""Run as a script, it outlives the workbench, however that ends, and clears up after it.

It is given a folder, and on stdin `+GROUP` or `-GROUP` for each process group that starts or ends.
"""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress

if __name__ == "__main__":
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line.startswith("+") else groups.discard)(int(line[1:]))
    for group in groups:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    for _ in range(3):  # a process that is dying may still write there
        shutil.rmtree(sys.argv[1], ignore_errors=True)
        time.sleep(0.1 if groups else 0)
