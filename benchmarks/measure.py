"""Running a command in a fresh process, for its time and its peak memory."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.request import ProxyHandler, build_opener

CLI = [sys.executable, str(Path(__file__).parents[1] / "cli.py")]


class Cost(NamedTuple):
    """`cpu` is user and system seconds, with those of child processes. `gigabytes` is the peak of the largest one."""

    seconds: float
    cpu: float
    gigabytes: float


def measure(*command: object, env: Mapping[str, str] | None = None) -> Cost:
    """Run a command to its end, or the studio until it has sent its first page. A failure ends the benchmark."""
    words = list(map(str, command))
    # A process inherits the peak memory of the one that starts it, so a small one stands between.
    done = subprocess.run([sys.executable, __file__, *words], env=env, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}")
    return Cost(*json.loads(done.stdout))


def timed(title: str, *command: object) -> float:
    """Print what a command costs, and return its seconds."""
    cost = measure(*command)
    print(f"{title}: {cost.seconds:.1f} s, {cost.gigabytes:.2f} GB", flush=True)
    return cost.seconds


def _run(command: list[str]) -> int:
    start, served = time.perf_counter(), None
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, errors="replace")
    assert process.stdout
    for line in process.stdout:
        if address := re.match(r"Open (http://127\.0\.0\.1:\d+/)", line):
            try:
                build_opener(ProxyHandler({})).open(address[1]).read()
                served = time.perf_counter()
            finally:
                process.terminate()
    _, status, usage = os.wait4(process.pid, 0)
    seconds, unit = (served or time.perf_counter()) - start, 1 if sys.platform == "darwin" else 1024
    print(json.dumps(Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 2**30)))
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(_run(sys.argv[1:]))
