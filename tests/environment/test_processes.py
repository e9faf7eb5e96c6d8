"""Nothing that a command starts outlives it, and nothing else is ended."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from crawler.environment.processes import run_logged

# Each worker has a session of its own and no variables. It writes its id once it is ready.
LAUNCHER = """
import os, signal, subprocess, sys, time
WORKER = '''
import os, signal, sys, time
kind = sys.argv[1]
def tidy(*_):
    open("tidied", "w").close()
    sys.exit()
signal.signal(signal.SIGTERM, signal.SIG_IGN if kind == "stubborn" else tidy)
if kind == "orphan" and os.fork():
    os._exit(0)
with open("workers", "a") as workers:
    print(os.getpid(), file=workers)
print(flush=True)
time.sleep(120)
'''
for kind in ("polite", "stubborn", "orphan"):
    options = {"start_new_session": True, "env": {}, "stdout": subprocess.PIPE}
    subprocess.Popen([sys.executable, "-c", WORKER, kind], **options).stdout.readline()
if sys.argv[1] == "interrupt":
    os.kill(os.getppid(), signal.SIGINT)
if sys.argv[1] != "exit":
    time.sleep(120)
"""


def run(command, **options):
    with open("log", "w+b") as log:
        return run_logged(command, os.environ, log, **options)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to us")
@pytest.mark.parametrize("ending", ["exit", "timeout", "interrupt"])
def test_every_descendant_is_ended_and_no_other_process(ending, monkeypatch):
    monkeypatch.setattr("crawler.environment.process_tree.GRACE_SECONDS", 1)
    command = [sys.executable, "-c", LAUNCHER, ending]
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as bystander:
        if ending == "interrupt":
            with pytest.raises(KeyboardInterrupt):
                run(command)
        else:
            timeout = 4 if ending == "timeout" else None
            assert run(command, timeout=timeout) == (None if timeout else 0)
        assert bystander.poll() is None
    workers = list(map(int, Path("workers").read_text().split()))
    assert len(workers) == 3
    assert not any(map(psutil.pid_exists, workers))
    assert Path("tidied").exists()


def test_a_script_sees_its_daemon_go():
    script = "(sleep 0.1 & echo $! > id); while kill -0 $(cat id); do sleep 0.05; done; exit 4"
    assert run(script, timeout=60) == 4


def test_a_password_that_comes_in_pieces_is_not_logged():
    assert run("printf 'see http:/'; sleep 0.1; printf /bob:s3; sleep 0.1; echo cret@a.org/x") == 0
    assert Path("log").read_text().endswith("\nsee http://****@a.org/x\n")
