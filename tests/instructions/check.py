"""Usage: check.py PATHS_PROGRAM

Counts the instructions of each fast path with callgrind, and fails if one is over its budget.
Unlike a time, the count does not depend on what else the machine is doing.
"""

import re
import subprocess
import sys

ROUNDS = 100000
# For one round, in a release build by gcc 12 on x86-64, with about a tenth to spare.
# name: (the program's path, the function to count within, the budget)
BUDGETS = {
    "fork and join": ("invoke", "measured", 25),
    "the same, not hidden": ("outermost", "measured", 189),
    "spawn and run in a scope": ("scope", "measured", 139),
    "start, wait and release": ("handle", "measured", 750),
    "schedule": ("schedule", "measured", 125),
    "schedule, take and run": ("schedule", "rota__worker_run", 395),
    "lock and unlock": ("mutex", "measured", 32),
    "read-lock and unlock": ("read", "measured", 110),
    "write-lock and unlock": ("write", "measured", 83),
    "release and acquire": ("semaphore", "measured", 72),
}


def count(path, function):
    command = ["valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null",
               f"--toggle-collect={function}", sys.argv[1], path]
    report = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    return int(re.search(r"Collected : (\d+)", report)[1]) / ROUNDS


failed = 0
for name, (path, function, budget) in BUDGETS.items():
    counted = count(path, function)
    # Far too few means that the function was not found, or that the budget is stale.
    verdict = "OVER" if counted > budget else "STALE" if counted < budget / 2 else "ok"
    failed += verdict != "ok"
    print(f"{name:26} {counted:6.1f} instructions of {budget:4}  {verdict}")
print(f"{len(BUDGETS) - failed} passed, {failed} failed")
sys.exit(failed > 0)
