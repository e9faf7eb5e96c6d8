"""A watched command's output arrives whole and in order, whoever reads it."""

import os
import subprocess
import sys
import time

WATCH = """import os, sys
from crawler.environment.foreground import run_in_foreground
sys.exit(run_in_foreground(["sh", "-c", sys.argv[1]], os.environ, watch=True).code)"""


def start(script, **options):
    command = [sys.executable, "-c", WATCH, script]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def test_a_slow_reader_gets_every_line(tmp_path):
    with start("seq 22000; touch ended") as process:
        while not (tmp_path / "ended").exists():
            time.sleep(0.02)
        time.sleep(2.5)
        assert process.stdout.read().split() == [str(n) for n in range(1, 22001)]
    assert process.returncode == 0


def test_output_and_errors_keep_their_order_in_one_file():
    script = "for n in $(seq 300); do echo $n; echo $n >&2; done"
    with start(script, stderr=subprocess.STDOUT) as process:
        assert process.stdout.read().split() == [str(n // 2) for n in range(2, 602)]


def test_a_background_job_is_not_waited_for_and_can_still_write():
    reading, writing = os.pipe()  # It also shows that descriptors are inherited.
    with start(
        f"(read _ </dev/fd/{reading}; echo late) & echo early", pass_fds=[reading]
    ) as process:
        assert process.wait(60) == 0
        os.write(writing, b"\n")
        assert process.stdout.read() == "early\nlate\n"
    os.close(reading)
    os.close(writing)
