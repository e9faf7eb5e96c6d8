"""Whole bisections in which one run is not to be believed."""

from pathlib import Path

import pytest

from tests.support.bisecting import TAGS, ends, line, stamp
from tests.support.days import ago
from tests.support.wheels import wheel

PRELUDE = """
import os, signal, sys, torch
day = torch.__version__.partition("dev")[2][:8]
with open("runs", "a") as runs:
    print(day, file=runs)
"""


def script(body, name="repro.py"):
    Path(name).write_text(f"{PRELUDE}\n{body}\n")


def bisect(cli, good, options="", *, code=0, command=("python", "repro.py"), more=()):
    return cli(f"{line(good, 1, options)} --format json", *more, "--", *command, code=code)


def answer(result):
    return result.json["first_bad"], result.json["certain"]


def test_an_edited_script_gets_the_new_answer(cli, publish):
    publish([3, 2, 1])
    script(f"assert day < '{stamp(1)}'")
    assert answer(bisect(cli, 3)) == (str(ago(1)), True)
    script(f"assert day < '{stamp(2)}'")
    result = bisect(cli, 3)
    assert answer(result) == (str(ago(2)), True)
    assert "repro.py has changed, so the saved verdicts are dropped" in result.err


def test_an_edited_module_that_the_command_does_not_name_gets_the_new_answer(cli, publish):
    publish([3, 2, 1])
    script("assert day < open('limit').read()")
    Path("limit").write_text(stamp(1))
    assert answer(bisect(cli, 3)) == (str(ago(1)), True)
    Path("limit").write_text(stamp(2))
    result = bisect(cli, 3)
    assert answer(result) == (str(ago(2)), True)
    assert f"{ago(2)} is now bad (exit 1, AssertionError)" in result.err


def test_the_files_of_every_option_count_but_not_what_the_command_writes(cli, publish):
    publish([2, 1])
    script(f"assert day < '{stamp(1)}'")
    extension = Path(f"ext-1-{TAGS}.whl")
    extension.write_bytes(wheel(extension.name))
    for name, text in {"r.txt": "-r base.txt\n", "base.txt": "", "setup.sh": "true\n"}.items():
        Path(name).write_text(text)
    options = f"--requirements r.txt --with ./{extension}"
    how = {"more": ("--setup", "sh setup.sh"), "command": ("python", "repro.py", "runs")}
    bisect(cli, 2, options, **how)
    assert "Resuming with 2 saved verdicts" in bisect(cli, 2, options, **how).err
    extension.write_bytes(wheel(extension.name, members={"ext.py": "edited = True"}))
    Path("base.txt").write_text("# edited\n")
    Path("setup.sh").write_text("true # edited\n")
    assert "base.txt and 2 others have changed" in bisect(cli, 2, options, **how).err


def test_days_that_fail_in_other_ways_are_skipped(cli, publish):
    publish([4, 3, 2, 1])
    script(
        f"if day == '{stamp(3)}': import missing\n"
        f"if day == '{stamp(2)}': os.kill(os.getpid(), 9)\n"
        f"assert day < '{stamp(1)}'"
    )
    result = bisect(cli, 4)
    for back, shown in {3: "exit 1, ModuleNotFoundError", 2: "SIGKILL"}.items():
        both = f"{shown}; on the bad end: exit 1, AssertionError"
        assert {"date": str(ago(back)), "verdict": "skip", "reason": both} in result.json["steps"]
    assert ends(result.json) == (str(ago(4)), str(ago(1)), [str(ago(3)), str(ago(2))])
    assert result.json["certain"] is False
    assert "There may be two faults" in result.json["doubts"][-1]


def test_another_failure_away_from_the_answer_casts_no_doubt(cli, publish):
    publish([5, 4, 3, 2, 1])
    script(f"if day == '{stamp(3)}': raise ImportError\nassert day < '{stamp(1)}'")
    assert answer(bisect(cli, 5)) == (str(ago(1)), True)


def test_fails_with_says_what_is_bad(cli, publish):
    publish([3, 2, 1])
    body = f"assert day < '{stamp(1)}', 'boom'.upper()\nassert day < '{stamp(2)}', 'other'"
    script(body)
    # The command line, which the log repeats, is not what the command printed.
    named = {"more": ("--fails-with", "BO+M$"), "command": ("python", "repro.py", "BOOM")}
    report = bisect(cli, 3, **named).json
    assert ends(report) == (str(ago(3)), str(ago(1)), [str(ago(2))])
    assert "it did not print 'BO+M$'" in report["steps"][-1]["reason"]
    script(f"if day == '{stamp(2)}': sys.exit(7)\n{body}")
    assert answer(bisect(cli, 3, more=("--fails-with", ""))) == (str(ago(2)), True)
    assert "did not print 'typo'" in bisect(cli, 3, "--fails-with typo", code=3).err
    assert "not a regular expression" in bisect(cli, 3, "--fails-with (", code=2).err


@pytest.mark.parametrize("folder", ["'.'", "os.environ['TORCHINDUCTOR_CACHE_DIR']"])
def test_a_fault_that_spares_a_first_run_goes_on_as_flaky(cli, publish, folder):
    publish([3, 2, 1])
    script(
        f"mark = os.path.join({folder}, day)\n"
        "is_warm = os.path.exists(mark)\n"
        "open(mark, 'w')\n"
        f"assert day < '{stamp(2)}' or not (is_warm or day == '{stamp(1)}')"
    )
    result = bisect(cli, 3)
    assert f"{ago(2)} was good, and then bad" in result.err
    assert "goes on as with --flaky" in result.err
    assert answer(result) == (str(ago(2)), True)


def test_a_fault_that_needs_empty_caches_is_confirmed(cli, publish):
    publish([2, 1])
    script(
        "kernel = os.path.join(os.environ['TRITON_CACHE_DIR'], 'kernel')\n"
        "is_warm = os.path.exists(kernel)\n"
        "open(kernel, 'w')\n"
        f"assert is_warm or day < '{stamp(1)}'"
    )
    assert answer(bisect(cli, 2)) == (str(ago(1)), True)


def test_a_failure_that_poisons_later_runs_names_no_day(cli, publish):
    publish([2, 1])
    script(f"if day == '{stamp(1)}': open('corrupt', 'w')\nassert not os.path.exists('corrupt')")
    assert "the good end fails too" in bisect(cli, 2, code=1).err


def test_a_side_that_no_longer_installs_is_not_certain_and_loses_no_verdict(cli, publish):
    publish([2, 1])
    script(f"assert day < '{stamp(1)}'")
    setup = ("--setup", 'test -z "$OUTAGE"')
    bisect(cli, 2, more=setup)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OUTAGE", "1")
        report = bisect(cli, 2, more=setup).json
    assert report["doubts"] == [f"{ago(2)} could not be tested again: the setup command failed."]
    assert [step["verdict"] for step in report["steps"]] == ["good", "bad"]


def test_no_password_is_stored_or_shown_and_the_search_resumes(cli, index, publish):
    publish([2, 1])
    script(f"print(sys.argv)\nassert day < '{stamp(1)}'")
    index.add(name := f"acme-1-{TAGS}.whl")
    url = index.url_of(name).replace("://", "://bob:s3cret@")
    how = {
        "more": ("--with", f"acme @ {url}", "--setup", f"echo {url}"),
        "command": ("python", "repro.py", f"--data={url}"),
    }
    first = bisect(cli, 2, **how)
    again = cli(line(2, 1), *how["more"], "--", *how["command"])
    assert "Resuming with 2 saved verdicts" in again.err
    assert "--data=http://****@" in again.out
    stored = [path.read_text() for path in Path("work").rglob("*") if path.is_file()]
    assert sum("****@" in text for text in stored) == 3  # The state, and both logs.
    assert not [text for text in (*stored, *first[1:], *again[1:]) if "s3cret" in text]


def test_only_its_own_scratch_folders_are_removed(cli, publish, tmp_path):
    publish([2, 1])
    bisect(cli, 2, code=1, command=["true"])
    [folder] = Path("work").iterdir()
    mine = [folder / "scratch/notes", folder / "scratch-mine/notes", tmp_path / "disk/notes"]
    left_over = folder / "scratch-old/made-by-torch-nightlies-bisect"
    for path in (*mine, left_over):
        path.parent.mkdir()
        path.touch()
    (folder / "scratch-link").symlink_to(tmp_path / "disk")
    bisect(cli, 2, "--restart", code=1, command=["true"])
    assert all(path.exists() for path in mine)
    assert not left_over.parent.exists()


@pytest.mark.parametrize(
    ("saved", "problem"), [('{"steps": {}}', "was saved by another version"), ("[", "is damaged")]
)
def test_a_state_that_cannot_be_read_is_named_and_kept(cli, publish, saved, problem):
    publish([3, 2, 1])
    folder = Path("work/bisect-by-hand")
    folder.mkdir(parents=True)
    (folder / "state.json").write_text(saved)
    assert problem in cli("bisect good --work-dir work", code=2).err
    cli(line(3, 1, "--restart").replace("bisect", "bisect start"))
    assert (folder / "state.1.json").read_text() == saved
