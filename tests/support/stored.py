"""An index of fixed days and bytes, and the data that release 0.1.0 stored from it.

`python -m tests.support.stored PYTHON FOLDER` has the release in that Python store the data.
A release's folder is never made again: a later release gets a folder of its own.
"""

import base64
import datetime as dt
import hashlib
import io
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import zipfile
from contextlib import closing
from itertools import product
from pathlib import Path

from aiohttp import web

from tests.support import wheels
from tests.support.repository import Repository
from tests.support.standin import StandIn

ORIGIN = "http://127.0.0.1:PORT"  # Stands for the index in stored text, as ports differ.
GONE, OLD, LATER, LISTED = "2025-10-01", "2025-10-02", "2025-10-03", "2025-10-06"
NOW = dt.datetime(2025, 10, 7, 12, tzinfo=dt.UTC)
PYTHONS = ("cp311", "cp312", "cp313", "cp314")
TAGS = [*(f"{python}-{python}-linux_x86_64" for python in PYTHONS), "cp311-cp311-win_amd64"]
TRITON = {day: f"3.5.0+git{day[-1] * 8}" for day in (GONE, OLD, LATER, LISTED)}
LIBRARY = "nvidia_nccl_cu12-2.27-py3-none-any.whl"
BASES = {"torch": "2.10.0", "torchvision": "0.25.0"}


def version(day, package="torch", local=""):
    return f"{BASES[package]}.dev{day.replace('-', '')}{local}"


def path_of(day, package="torch", variant="cu128", tags=TAGS[0]):
    return wheels.nightly(day, package, BASES[package], variant, tags)


def _wheel(path, requires):
    """Not compressed, so that no zlib changes the hashes that were stored."""
    name, own, tags = wheels.parts(path)
    info, source = f"{name}-{own}.dist-info", f"__version__ = '{own}'\n"
    members = {
        f"{name}/__init__.py": source.encode(),
        f"{name}/version.py": f"{source}git_version = '{wheels.commit_of(path)}'\n".encode(),
        f"{info}/METADATA": wheels.metadata(path, requires),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tags}\n".encode(),
    }
    if path.startswith("cu128/torch-"):
        header = wheels.cuda_header("sm_80", "sm_90").encode()
        members["torch/include/ATen/cuda/CUDAConfig.h"] = header
    record = [
        f"{member},sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode()[:-1]}"
        f",{len(data)}\n"
        for member, data in members.items()
    ]
    members[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"])
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for member, data in members.items():
            archive.writestr(zipfile.ZipInfo(member), data)
    return buffer.getvalue()


def publish(index, days=(OLD, LATER, LISTED)):
    def add(path, requires=(), listed=True):
        index.add(path, requires=requires, listed=listed, content=_wheel(path, requires))

    for day, variant, tags in product(days, ("cu128", "cpu"), TAGS):
        pins = [f"pytorch-triton=={TRITON[day]}", "nvidia-nccl-cu12==2.27"] * (variant != "cpu")
        on_linux = [f'{pin}; platform_system == "Linux"' for pin in pins]
        add(path_of(day, "torch", variant, tags), on_linux, day == LISTED)
        add(path_of(day, "torchvision", variant, tags), [f"torch=={version(day)}"], day == LISTED)
        if "linux" in tags:
            add(f"pytorch_triton-{TRITON[day]}-{tags}.whl")


def _project(dependencies, rest):
    head = '[project]\nname = "mine"\nversion = "1"\nrequires-python = ">=3.11"\n'
    return f"{head}{dependencies}\n\n{rest}"


def _index_table(name, variant):
    url = f"{ORIGIN}/whl/nightly/{variant}"
    return f'\n[[tool.uv.index]]\nname = "{name}"\nurl = "{url}"\nexplicit = true\n'


_REQUIREMENTS = (
    "# Räder\nsix\n\n# The nightly\nTorch == {}  # keep me\ntorchvision=={}\n# The end\n"
).format
_PROJECT = _project(
    f'dependencies = [\n  "six",  # keep me\n  "torch=={version(OLD)}",\n'
    f'  "torchvision=={version(OLD, "torchvision")}",\n]',
    '[tool.uv.sources]\ntorch = { index = "pytorch" }\ntorchvision = { index = "pytorch" }\n'
    + _index_table("pytorch", "cu128"),
)
# By name: the file as its user wrote it, and the options that mended it. Each ends up at OLD.
MENDED = {
    "plain/requirements.txt": (
        _REQUIREMENTS(version(OLD, local="+cu128"), version(OLD, "torchvision")),
        "",
    ),
    "moved/requirements.txt": (
        _REQUIREMENTS(version(LISTED), version(LISTED, "torchvision")),
        f"--date {OLD} --variant cu128 --platform linux --python 3.11,3.12,3.13,3.14 --hashes",
    ),
    "plain/pyproject.toml": (_PROJECT, ""),
    "moved/pyproject.toml": (
        _PROJECT.replace(OLD.replace("-", ""), LISTED.replace("-", "")),
        f"--date {OLD} --platform linux",
    ),
    "extras/pyproject.toml": (
        _project(
            'dependencies = ["six"]\n\n[project.optional-dependencies]\n'
            f'cpu = ["torch=={version(OLD)}"]\ncu128 = ["torch=={version(OLD)}"]  # keep me',
            '[tool.uv]\nconflicts = [[{ extra = "cpu" }, { extra = "cu128" }]]\n\n'
            "[tool.uv.sources]\n"
            'torch = [{ index = "cpu", extra = "cpu" }, { index = "cu128", extra = "cu128" }]\n'
            + _index_table("cpu", "cpu")
            + _index_table("cu128", "cu128"),
        ),
        "",
    ),
}


def restore_catalog(folder, db, index):
    script = (folder / "catalog.sql").read_text("utf-8").replace(ORIGIN, index.origin)
    with closing(sqlite3.connect(db)) as connection:
        connection.executescript(script)


def restore_wheelhouse(folder, wheelhouse, index):
    """The listing gives each file's text, or the wheel whose first bytes it holds."""
    for name, file in json.loads((folder / "wheelhouse.json").read_text()).items():
        (wheelhouse / name).parent.mkdir(parents=True, exist_ok=True)
        if "text" in file:
            (wheelhouse / name).write_text(file["text"])
            continue
        data = index.content(file["wheel"])[: file["size"]]
        assert hashlib.sha256(data).hexdigest() == file["sha256"], "the stand-in's bytes changed"
        (wheelhouse / name).write_bytes(data)


def _store(python, folder, index):
    def release(line, code=0):
        program = (
            "import sys, types, crawler.model.days, crawler.cli.main;"
            f"now = lambda: {NOW.timestamp():.0f} * 10**9;"
            "crawler.model.days.time = types.SimpleNamespace(time_ns=now);"
            "sys.exit(crawler.cli.main.main())"
        )
        assert subprocess.run([python, "-c", program, *line.split()]).returncode == code, line

    def save(name, text):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text.replace(index.origin, ORIGIN), "utf-8")

    os.environ.update(CRAWLER_INDEX_URL=index.url, CRAWLER_DB=os.path.abspath("catalog.db"))
    publish(index, (GONE, OLD, LATER, LISTED))
    release("crawl --probe-budget 0")
    release(f"probe --package torch,torchvision --from {GONE} --to {LISTED}")
    for path in [path for path in index.files if GONE.replace("-", "") in path]:
        del index.files[path]
    release(f"probe --date {GONE} --recheck --state unlisted")
    release(f"variants --date {OLD} --gpu 8.0 --python 3.11 --platform linux --online")
    clone = Repository(Path("clone"))
    clone.cut(OLD, clone.commit("A change"))
    release("commits --repo clone")
    release(f"commits --date {LATER} --variant cpu --python 3.11 --platform linux --online")
    Path("more.txt").write_text(
        f"torch=={version('2025-09-01')}+cpu\n{index.url_of(path_of('2025-09-02'))}"
    )
    release("import more.txt")

    for name, (text, options) in MENDED.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text.replace(ORIGIN, index.origin), "utf-8")
        release(f"pin {name} {options}")
        save(name, Path(name).read_text("utf-8"))

    target = "--variant cu128 --platform linux --python"
    release(f"download torch torchvision {OLD} {target} {','.join(PYTHONS)}")

    async def break_off(request):
        data = index.content(path_of(LATER))
        headers = {"Content-Length": str(len(data)), "ETag": f'"{hashlib.md5(data).hexdigest()}"'}
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        await response.write(data[:900])
        request.transport.close()
        return response

    index.fault = lambda request, path: (
        (web.Response(status=503) if "Range" in request.headers else break_off(request))
        if (request.method, path) == ("GET", path_of(LATER))
        else None
    )
    release(f"download torch {LATER} {target} 3.11", code=3)
    listing = {}
    for file in sorted(path for path in Path("wheelhouse").rglob("*") if path.is_file()):
        name, data = file.relative_to("wheelhouse").as_posix(), file.read_bytes()
        wheel = path_of(LATER) if file.suffix == ".part" else name
        facts = {"wheel": wheel, "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        listing[name] = facts if wheel in index.files else {"text": data.decode()}
    save("wheelhouse.json", json.dumps(listing, indent=1) + "\n")

    with closing(sqlite3.connect("catalog.db")) as db:
        marks = [
            f"PRAGMA {name} = {db.execute(f'PRAGMA {name}').fetchone()[0]};"
            for name in ("application_id", "user_version")
        ]
        save("catalog.sql", "\n".join([*db.iterdump(), *marks, ""]))


if __name__ == "__main__":
    _, released_python, destination = map(os.path.abspath, sys.argv)
    with tempfile.TemporaryDirectory() as scratch, StandIn() as server:
        os.chdir(scratch)
        _store(released_python, Path(destination), server)
