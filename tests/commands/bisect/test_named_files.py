import os
from pathlib import Path

import pytest

from crawler.commands.bisect.named_files import digests_of


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (["python", "my repro.py"], "my repro.py"),
        (["sh", "-c", "python 'my repro.py' && true"], "my repro.py"),
        (["python a.py;true"], "a.py"),
        (["train", "--config=conf/a.yaml"], "conf/a.yaml"),
        (["pytest", "tests/test_a.py::test_b[1]"], "tests/test_a.py"),
        (["pytest tests/test_*.py"], "tests/test_a.py"),
        (["python", "-m", "cases.repro"], "cases/repro.py"),
        (["python", "-c", "import repro; repro.main()"], "repro.py"),
        (["pip install ./ext[gpu]"], "ext/src/kernel.cu"),
        (["pip install ."], "setup.py"),
        (["ext @ file://HERE/my%20ext"], "my ext/setup.py"),
        (["sh ~/a.sh"], "a.sh"),
        (["sh $HOME/a.sh"], "a.sh"),
    ],
)
def test_an_edit_changes_the_digests(tmp_path, words, name):
    words = [word.replace("HERE", str(tmp_path)) for word in words]
    write(name, "before")
    before = digests_of(words, tmp_path / "work")
    assert digests_of(words, tmp_path / "work") == before
    write(name, "and after")
    assert digests_of(words, tmp_path / "work") != before


def test_what_builds_and_bisect_write_does_not_count_and_no_stream_is_read(tmp_path):
    os.mkfifo("pipe")
    words = [".", "pipe", "/dev/zero", "a / b", "x" * 10_000, "file://[", "\0"]
    before = digests_of(words, tmp_path / "work")
    for name in ("work/a.log", "build/a.o", ".git/index", "env/pyvenv.cfg", "__pycache__/a.pyc"):
        write(name, "new")
    assert digests_of(words, tmp_path / "work") == before
    assert list(before) == [str(tmp_path)]
