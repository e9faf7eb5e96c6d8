"""A password, put wherever a URL can go, is in no output and in no file that the tool writes."""

import base64
import os
import re
import sys
import urllib.request
from pathlib import Path
from urllib.parse import quote

import pytest
from aiohttp import web

from crawler.cli.main import COMMANDS
from tests.support.days import ago
from tests.support.history import NEW, OLD, path_of, version
from tests.support.installers import INSTALLERS
from tests.support.standin import StandIn

MARK = "zq9vxk"  # In each part of each secret, so that a part which is left over shows too.
PASSWORD = "Zq9vxka@Zq9vxkb:Zq9vxkc/Zq9vxkd"
TOKEN = "Zq9vxkt" * 170  # As long as those of cloud registries, so that messages cut it short.
LOGIN = f"bob:{quote(PASSWORD, safe='')}"
BASIC = base64.b64encode(f"bob:{PASSWORD}".encode()).decode()
PIN = f"torch=={version(OLD, local='+cpu')}"
DAY = f"{ago(NEW)} --variant cpu"
ENDS = f"--good {ago(NEW + 1)} --bad {ago(NEW)} --variant cpu"
IS_GOOD = f"import sys, torch; print(sys.argv); exit(torch.__version__ >= '{version(NEW)}')"
ACME = "acme-1.0-py3-none-any.whl"


def signed(url, userinfo=LOGIN):
    return url.replace("://", f"://{userinfo}@", 1)


def spellings(url):
    """As people write a secret into a URL, whether or not that is allowed."""
    return [
        signed(url),
        signed(url, f"bob:{PASSWORD}"),
        signed(url, TOKEN),
        f"git+{signed(url, f'{TOKEN}:x-oauth-basic')}",
        f"{url}?token={TOKEN}",
    ]


def ask_for_the_password(server):
    usual = server.fault
    server.fault = lambda request, path: (
        usual(request, path)
        if request.headers.get("Authorization") == f"Basic {BASIC}"
        else web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="private"'})
    )


class Watch:
    """Runs commands with --verbose, and keeps whatever they give away."""

    def __init__(self, cli, folder):
        self._cli, self._folder = cli, folder
        self._own, self.leaks = {}, []

    def __call__(self, line, *arguments, code=None):
        name, _, rest = line.partition(" ")
        result = self._cli(f"{name} --verbose {rest}", *arguments, code=code)
        self.search(
            f"the output of {line} {' '.join(map(str, arguments))}", result.out + result.err
        )
        return result

    def write(self, name, text):
        """A file of the user's, whose own lines may stay."""
        Path(name).write_text(text)
        self._own[self._folder / name] = text.splitlines()

    def search(self, where, text):
        self.leaks += [
            f"{where}: {line[:300]}"
            for line in text.splitlines()
            if MARK in line.lower() or BASIC in line
        ][:1]

    def search_files(self):
        for path in self._folder.rglob("*"):
            self.search("a file's name", str(path.relative_to(self._folder)))
            if path.is_file() and not path.is_symlink() and "/pip/_" not in str(path):
                data = path.read_bytes()
                if MARK.encode() in data.lower() or BASIC.encode() in data:
                    lines = set(data.decode("latin-1").splitlines())
                    self.search(path, "\n".join(lines - set(self._own.get(path, ()))))


@pytest.fixture
def watch(cli, delisted, tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr("tempfile.tempdir", None)
    return Watch(cli, tmp_path)


def assert_clean(watch):
    watch.search_files()
    assert not watch.leaks, "\n".join(watch.leaks)


@pytest.fixture
def private():
    """A company's index, which wants the password."""
    with StandIn("/private/") as server:
        server.add(ACME)
        server.fault = lambda _, path: (
            web.Response(status=404) if path.endswith("/") and not server.page(path) else None
        )
        ask_for_the_password(server)
        yield server


def test_the_search_would_find_a_leak(watch):
    watch.write("mine.txt", signed("http://host"))
    assert_clean(watch)
    Path("theirs.txt").write_text(signed("http://host").lower())
    with pytest.raises(AssertionError, match=r"theirs\.txt"):
        assert_clean(watch)


# What each command needs to get as far as using an option. None of these goes on to install.
ENOUGH = {
    "bisect": f"start {ENDS}",
    "commits": f"--date {ago(NEW)}",
    "crawl": "--probe-budget 0",
    "create_requirements": f"--start_date {ago(NEW):%Y%m%d} --output_dir out",
    "diff": f"{ago(NEW + 1)} {DAY}",
    "download": f"torch {DAY}",
    "install": f"torch {DAY} --dry-run",
    "locate": "nccl",
    "probe": f"--date {DAY} --package torch",
    "resolve": f"torch {DAY}",
    "serve": "--host 127.0.0.1 --port -1",
}
# These name a file or a folder to write, and so would make one with that name.
DESTINATIONS = {"--db", "--output", "--output-dir", "--output_dir", "--html", "--work-dir"}


@pytest.mark.parametrize("command", COMMANDS)
def test_as_any_argument(watch, command, dead_url):
    """Most of these are mistakes, and their errors quote the argument."""
    watch("crawl --probe-budget 0")
    options = set(re.findall(r"^  (?:-\w\b.*?, )?(--[\w-]+)", watch(f"{command} -h").out, re.M))
    options -= {"--help", *DESTINATIONS, *(["--wheelhouse"] if command == "download" else [])}
    line = f"{command} {ENOUGH.get(command, '')}"
    for url in spellings(f"{dead_url}/x/"):
        watch("", url)
        watch("", f"--index-url={url}", command)
        for option in sorted({*options, "--unknown"}):
            watch(line, f"{option}={url}")
        if command != "export":
            watch(line, url)
            watch(line, f"acme @ {url}")
    assert_clean(watch)


def every_use_of_the_index(watch, option, code):
    watch.write("requirements.txt", f"{PIN}\n")
    for line in (
        "crawl --probe-budget 0",
        f"probe --date {ago(OLD)} --variant cpu",
        f"query {PIN} --online",
        f"resolve torch {DAY} --online --hashes --output-dir days",
        f"create_requirements --start_date {ago(NEW):%Y%m%d} --end_date {ago(NEW - 1):%Y%m%d}"
        f" --packages torch --variant cpu --python 3.10 --platform windows --online --output_dir o",
        f"diff {ago(NEW + 1)} {DAY} --online",
        f"commits --date {DAY} --online",
        "variants --gpu none --online",
        f"download torch {DAY} --wheelhouse kept",
        "pin",
        f"bisect start {ENDS}",
    ):
        watch(line, *option, "--format=json", code=code)
        watch(line.replace("output_dir o", "output_dir p"), *option)
    watch(f"revive {PIN}", *option, "--", "sh", "-c", "echo $PIP_FIND_LINKS $UV_FIND_LINKS")


@pytest.mark.parametrize("place", ["variable", "option"])
def test_in_the_index_url(watch, cli, index, env, monkeypatch, place):
    ask_for_the_password(index)
    option = ["--index-url", signed(index.url)] if place == "option" else []
    if not option:
        monkeypatch.setenv("CRAWLER_INDEX_URL", signed(index.url))
    every_use_of_the_index(watch, option, code=0)
    env.install("torch", version(NEW, local="+cpu"), "torch/__init__.py", requires=["absent==1"])
    watch("doctor --python-exe", env.folder, code=1)
    for line in ("status", "calendar", "query --last 9", "export site", "calendar --html page"):
        watch(line, code=0)
        watch(line, "--format=json", code=0)
    assert watch("calendar --html -").out.strip() == Path("page").read_text().strip()
    watch(f"query --date {ago(200)}", *option, code=3)  # It gives a command to run.
    with cli.start("serve --verbose --port 0 --wheelhouse kept") as server:
        try:
            base = server.stdout.readline().strip()
            for path in ("/", "/whl/nightly/cpu/", "/whl/nightly/cpu/torch/", "/cpu/links.html"):
                with urllib.request.urlopen(base + path) as page:
                    watch.search(path, page.read().decode())
        finally:
            server.terminate()
        watch.search("serve", "".join(server.communicate()))
    assert_clean(watch)


@pytest.mark.parametrize("fault", ["refused", "wrong password", "redirect", "proxy", "bare proxy"])
def test_when_the_index_fails(watch, index, dead_url, monkeypatch, fault):
    monkeypatch.setenv("CRAWLER_INDEX_URL", signed(dead_url if fault == "refused" else index.url))
    if fault == "wrong password":
        index.fault = lambda *_: web.Response(status=401)
    elif fault == "redirect":
        moved = {"Location": f"{signed(dead_url)}/x?X-Amz-Signature={TOKEN}"}
        index.fault = lambda *_: web.Response(status=302, headers=moved)
    elif "proxy" in fault:
        proxy = signed(dead_url)
        monkeypatch.setenv("http_proxy", proxy.removeprefix("http://" * ("bare" in fault)))
        monkeypatch.delenv("no_proxy")
    every_use_of_the_index(watch, [], code=3)
    watch(f"run {PIN} -- true", code=125)
    watch("status")
    assert_clean(watch)


def test_in_the_links_of_a_mirror(watch, index):
    """Its pages sign each link, and lead to another host."""
    with StandIn() as files:
        files.files = index.files
        index.link_root = signed(files.url)
        index.fault = lambda _, path: web.Response(status=404) if ".whl" in path else None
        assert "has only pages" in watch("crawl --probe-budget 0", code=0).err
        watch(f"resolve torch {DAY} --output set.txt", code=0)
        watch("export site", code=0)
    assert_clean(watch)


def test_in_pasted_text(watch, index, dead_url, monkeypatch):
    watch("crawl --probe-budget 0")
    for url in spellings(index.url_of(path_of(OLD, variant="cpu"))):
        other = spellings(f"{dead_url}/simple/")
        for text in (
            url,
            f"torch @ {url}",
            f"RUN pip install {PIN} " + " ".join(f"--extra-index-url {one}" for one in other),
            f"{PIN}\nnot a requirement {url}",
            f"{PIN}\n-r {url.replace('.whl', '.txt')}",
            f"{PIN}\n{url.replace('torch-', 'torch-x-')}",
        ):
            watch.write("text.txt", f"{text}\n")
            for line in ("query -r", "resolve --online -r", "import", "pin --dry-run"):
                watch(line, "text.txt")
        for line in ("query", "resolve --online", "import", "download"):
            watch(line, url)
            watch(line, url, "--format=json")
    watch("export site", code=0)
    assert_clean(watch)


def test_in_files_that_pin_mends(watch, index, private):
    others = "".join(f"-f {url}\n" for url in spellings(private.url) if url.count("@") < 2)
    watch.write(
        "requirements.txt",
        f"--extra-index-url {signed(index.url)}cpu\n{others}{PIN}\n"
        f"acme @ {signed(private.url_of(ACME))}\n",
    )
    watch.write(
        "pyproject.toml",
        f'[project]\nname = "mine"\nversion = "1"\ndependencies = ["{PIN}"]\n'
        f'[tool.uv.sources]\nacme = {{ url = "{signed(private.url_of(ACME))}" }}\n'
        f'torch = {{ index = "n" }}\n[[tool.uv.index]]\n'
        f'url = "{signed(index.url)}cpu"\nname = "n"\n',
    )
    before = {name: Path(name).read_text() for name in ("requirements.txt", "pyproject.toml")}
    assert "****@" in watch("pin --check", code=1).out
    assert "****@" in watch("pin --check --format json", code=1).json[0]["diff"]
    watch("pin", code=0)
    watch(f"pin --date {ago(NEW)}", code=0)
    for name, text in before.items():
        secret = [line for line in text.splitlines() if MARK in line.lower()]
        assert set(secret) <= set(Path(name).read_text().splitlines())
    assert_clean(watch)


def test_a_url_that_pin_moves_keeps_its_login_on_its_own_host(watch, index, dead_url, monkeypatch):
    old, new = (index.url_of(path_of(back, variant="cpu")) for back in (OLD, NEW))
    file, move = Path("requirements.txt"), f"pin --date {ago(NEW)}"
    file.write_text(f"torch @ {signed(old)}\n")
    watch(move, code=0)
    assert file.read_text() == f"torch @ {signed(new)}\n"
    file.write_text(f"torch @ {signed(old.replace(index.origin, dead_url))}\n")
    watch(move, code=0)
    assert file.read_text() == f"torch @ {new}\n"
    monkeypatch.setenv("LOGIN", LOGIN)
    file.write_text(f"torch @ {signed(old, '${LOGIN}')}\n")
    watch(move)
    assert "${LOGIN}@" in file.read_text()
    assert_clean(watch)


@pytest.fixture
def wanted(watch, index, private, monkeypatch):
    """Arguments that ask for a package by each way of logging in. The installer's words show."""
    ask_for_the_password(index)
    monkeypatch.setenv("CRAWLER_INDEX_URL", signed(index.url))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True, raising=False)
    watch.write("other.txt", f"--extra-index-url {signed(private.url)}\nacme\n")
    beta, gamma, delta = (f"{name}-1-py3-none-any.whl" for name in ("beta", "gamma", "delta"))
    private.add(beta)
    with StandIn("/tokens/") as host:
        host.add(gamma, delta)
        yield (
            "--requirements=other.txt",
            f"--with=beta @ {signed(private.url_of(beta))}",
            f"--with=gamma @ {signed(host.url_of(gamma), TOKEN)}",
            f"--with=delta @ {host.url_of(delta)}?token={TOKEN}",
        )


@pytest.mark.parametrize("installer", INSTALLERS)
def test_in_what_run_installs(watch, wanted, installer):
    program = ("python", "-c", "import torch, acme, beta, gamma, delta")
    watch(f"run torch {DAY} --installer {installer}", *wanted, "--", *program, code=0)
    assert not watch(f"run torch {DAY}", *wanted, "--", *program, code=0).err  # It was kept.
    watch(f"run torch {DAY}", *wanted, "--", signed("http://127.0.0.1/"), code=127)
    watch("cache", code=0)
    assert "****@" in watch("cache --format json", code=0).out
    assert_clean(watch)


@pytest.mark.parametrize("installer", INSTALLERS)
def test_in_what_install_installs(watch, wanted, env, installer):
    """Without the query, which pip and uv themselves record in the user's environment."""
    line = f"install torch {DAY} --installer {installer} --python-exe {env.folder}"
    if installer == "uv":
        watch(f"{line} --dry-run --format json", *wanted, code=0)
    assert "****@" in watch(line, *wanted[:-1], code=0).out
    watch("doctor --python-exe", env.folder, code=0)
    assert_clean(watch)


def test_in_a_bisection(watch, wanted, private):
    search = (f"bisect {ENDS}", *wanted, "--setup", f"echo {signed(private.url)}")
    for form in ("text", "json"):
        command = ("python", "-c", IS_GOOD, *spellings(private.url))
        watch(*search, "--format", form, "--", *command, code=0)
    assert any("****@" in log.read_text() for log in Path(".torch-bisect").glob("*/*.log"))
    assert_clean(watch)


@pytest.mark.parametrize(
    ("installer", "place"),
    [("uv", "PIP_EXTRA_INDEX_URL"), ("uv", "pip.conf"), ("uv", "UV_INDEX"), ("pip", "uv.toml")],
)
def test_in_the_installers_own_settings(watch, private, monkeypatch, installer, place):
    url = signed(private.url)
    if place == "pip.conf":
        watch.write(place, f"[global]\nextra-index-url = {url}\n")
        monkeypatch.setenv("PIP_CONFIG_FILE", os.path.abspath(place))
    elif place == "uv.toml":
        watch.write(place, f'[[index]]\nurl = "{url}"\n')
        monkeypatch.delenv("UV_NO_CONFIG")
    else:
        monkeypatch.setenv(place, url)
    line = f"run torch {DAY} --installer {installer} --with acme -- python -c"
    watch(line, "import acme", code=0)
    assert_clean(watch)


def test_when_an_install_fails(watch, private, env, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True, raising=False)
    absent = private.url_of("absent-1-py3-none-any.whl")
    for url in spellings(absent):
        watch(f"run torch {DAY} --with", f"absent @ {url}", "--", "true", code=125)
    both = f"--with=absent @ {signed(absent)}?token={TOKEN}"
    line = f"install torch {DAY} --installer pip --python-exe {env.folder}"
    assert "****@" in watch(line, both, code=3).err
    assert "****" in watch(f"bisect {ENDS}", both, "--", "true").err
    assert_clean(watch)


def test_in_a_traceback(cli, monkeypatch):
    def fail(_):
        raise RuntimeError(os.environ["CRAWLER_INDEX_URL"])

    monkeypatch.setenv("CRAWLER_INDEX_URL", signed("http://127.0.0.1/"))
    monkeypatch.setattr("crawler.commands.status.run", fail)
    with pytest.raises(AssertionError, match="Traceback") as crash:
        cli("status")
    assert "RuntimeError: http://****@127.0.0.1/" in str(crash.value)
    assert MARK not in str(crash.value).lower()
