"""Reading the last exception from what real programs print."""

import subprocess
import sys
from pathlib import Path

import pytest

from crawler.commands.bisect.samples import Sample, last_exception, sample_of


def output_of(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run([sys.executable, *arguments], check=False, **pipes).stdout


PROGRAMS = [
    ("assert False", "AssertionError"),
    ("raise SystemExit('KeyError: no traceback')", None),
    ("raise ValueError('two lines\\nKeyError: in the message')", "ValueError"),
    ("import json; json.loads('')", "JSONDecodeError"),
    ("try:\n  1 / 0\nexcept Exception as error:\n  raise OSError from error", "OSError"),
    ("def f():\n  class Local(Exception): pass\n  raise Local\nf()", "Local"),
    ("import sys; sys.stderr.write(' 45%|## '); {}[1]", "KeyError"),
    ("import atexit; atexit.register(lambda: 1 / 0); {}[1]", "KeyError"),
    ("class A:\n  def __del__(self): 1 / 0\na = A(); {}[1]", "KeyError"),
    ("exec('(')", "SyntaxError"),
    ("raise ExceptionGroup('many', [KeyError()])", "ExceptionGroup"),
    ("import subprocess, sys; subprocess.check_call([sys.executable, '-c', '{}[1]'])", "KeyError"),
]


@pytest.mark.parametrize(("program", "exception"), PROGRAMS)
def test_pythons_tracebacks(program, exception):
    output = output_of("-c", program)
    assert last_exception(output) == exception
    assert last_exception("".join(f"[rank10]: {row}\n" for row in output.split("\n"))) == exception
    assert sample_of(1, output.replace("\n", "\r\n")).exception == exception


@pytest.mark.parametrize(
    ("body", "exception"),
    [("assert [1] == [2]", "AssertionError"), ("import missing", "ModuleNotFoundError")],
)
def test_pytests_tracebacks(body, exception):
    Path("test_it.py").write_text(f"def test_it():\n    {body}\n")
    assert sample_of(1, output_of("-m", "pytest", "--color=yes")).exception == exception


def test_a_run_that_passes_or_times_out_has_no_exception():
    output = output_of("-c", "{}[1]")
    assert str(sample_of(-11, output)) == "SIGSEGV, KeyError"
    assert sample_of(0, output, "Key") == Sample(0)
    assert sample_of(None, output, "^Key") == Sample(None, matched=True)


def test_a_messages_wording_leaves_out_its_numbers_and_paths():
    def wording(message):
        return sample_of(1, output_of("-c", f"raise RuntimeError({message!r})")).wording

    usual = wording("tensor([ 1.0e-03, nan]) in /tmp/abc/x.py at 0x7f")
    assert usual == wording("tensor([-2.5, 0.1, 3.0]) in /tmp/other/y.py at 0xab")
    assert usual != wording("no such operator")
