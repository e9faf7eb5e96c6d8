"""A command's peak memory is that of its whole tree, and of nothing else."""

import os
import signal
import sys

import pytest

from crawler.environment.process_memory import PeakMemory
from crawler.environment.processes import run_measured

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="shared pages are known on Linux")
MB = 2**20
PRELUDE = """
import os, subprocess, time
def hold(mb): return b"x" * (mb * 2**20)
def children(number, mb, orphans=False):
    (ready, tell), (done, alive), (wait, release) = os.pipe(), os.pipe(), os.pipe()
    for _ in range(number):
        if not os.fork():
            if not (orphans and os.fork()):
                os.close(release); own = hold(mb); os.write(tell, b"."); os.read(wait, 1)
            os._exit(0)
    for _ in range(number): os.read(ready, 1)
    time.sleep(0.7); os.close(release); os.close(alive); os.read(done, 1)
"""


def measure(command, **options):
    with open("log", "w+b") as log, PeakMemory() as memory:
        ending = run_measured(command, os.environ, log, memory=memory, **options)
    return ending.code, memory.peak / MB


@pytest.mark.parametrize(
    ("program", "megabytes"),
    [
        pytest.param("pass", 0, id="our own size is not inherited"),
        pytest.param("hold(60); os._exit(0)", 60, id="a spike at the very end"),
        pytest.param("children(3, 60)", 180, id="children at once add up"),
        pytest.param("children(1, 60); children(1, 60)", 60, id="children in turn do not"),
        pytest.param("children(2, 60, orphans=True)", 120, id="orphans count"),
        pytest.param("own = hold(100); children(3, 0)", 100, id="shared pages count once"),
        pytest.param(
            "own = hold(100)\nfor _ in range(100): subprocess.run(['true'])",
            100,
            id="so with vfork",
        ),
    ],
)
def test_the_peak_of_a_tree(program, megabytes):
    code, peak = measure([sys.executable, "-S", "-c", PRELUDE + program])
    assert code == 0
    assert megabytes <= peak < megabytes + 25


def test_the_command_ends_as_it_would_unmeasured():
    assert measure(["sh", "-c", "exit 7"])[0] == 7
    assert measure(["sh", "-c", "kill -PIPE $$"])[0] == -signal.SIGPIPE
    assert measure(["sleep", "60"], timeout=0.2)[0] is None
    with pytest.raises(FileNotFoundError):
        measure(["./missing"])
