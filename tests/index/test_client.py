import asyncio
import base64
import gzip
import ssl
import time

import pytest
import trustme
from aiohttp import web

from crawler.index import retries as failures
from tests.support.days import ago
from tests.support.standin import StandIn
from tests.support.wheels import nightly

CRAWL = "crawl --probe-budget 0"
WHEEL = nightly(ago(1))
AUTHORIZATION = f"Basic {base64.b64encode(b'me:s@cret').decode()}"


@pytest.fixture(autouse=True)
def one_wheel(index):
    index.add(WHEEL)


def test_transient_failures_are_retried_as_often_as_asked(cli, index):
    index.fault = lambda _, path: web.Response(status=503) if path == "torch/" else None
    cli(f"{CRAWL} --retries 2", code=3)
    assert index.asked("GET").count("torch/") == 3


def test_no_retry_comes_before_retry_after(cli, index):
    times = []

    def fault(_, path):
        if path == "torch/":
            times.append(time.monotonic())
            if len(times) == 1:
                return web.Response(status=429, headers={"Retry-After": "1"})
        return None

    index.fault = fault
    cli(CRAWL)
    assert times[1] - times[0] >= 1


def test_a_long_retry_after_ends_the_run(cli, index):
    later = {"Retry-After": "Fri, 01 Jan 2094 00:00:00 GMT"}
    index.fault = lambda *_: web.Response(status=503, headers=later)
    assert "asks to come back" in cli(CRAWL, code=3).err
    assert len(index.seen) == 1


def test_429_narrows_the_number_of_connections(cli, index):
    index.delay, widths = 0.005, []

    def fault(request, _):
        if request.method != "HEAD" or len(index.asked("HEAD")) < 3:
            return None
        widths.append(index.in_flight)
        return web.Response(status=429) if index.in_flight > 4 else None

    index.fault = fault
    cli("crawl --probe-budget 200 --retries 20")
    assert sum(width > 4 for width in widths) < len(widths) / 2


@pytest.mark.parametrize("source", ["url", "netrc"])
def test_credentials_reach_only_their_own_host(cli, index, tmp_path, source):
    url = index.url
    if source == "url":
        url = url.replace("://", "://me:s%40cret@")
    else:
        (tmp_path / ".netrc").write_text("machine 127.0.0.1 login me password s@cret\n")
    with StandIn() as other:
        other.files = index.files

        def fault(request, path):
            if request.headers.get("Authorization") != AUTHORIZATION:
                return web.Response(status=401)
            return (
                web.Response(status=307, headers={"Location": other.url_of(path)})
                if ".whl" in path
                else None
            )

        index.fault = fault
        shown = cli(f"crawl --probe-budget 30 --index-url {url}")
    assert WHEEL in other.asked("HEAD")
    assert not any("Authorization" in seen.headers for seen in other.seen)
    assert "cret" not in str(shown) + cli("query --format json").out
    assert b"cret" not in cli.db.read_bytes()


def test_errors_show_no_password(cli, dead_url, monkeypatch):
    secret = dead_url.replace("://", "://me:secret@")
    monkeypatch.setenv("http_proxy", secret)
    monkeypatch.delenv("no_proxy")
    assert "secret" not in cli(f"crawl --index-url {secret}/whl/nightly/", code=3).err
    assert b"secret" not in cli.db.read_bytes()


def test_a_proxy_is_used(cli, index, monkeypatch, dead_url):
    monkeypatch.setenv("http_proxy", index.origin.replace("://", "://me:s%40cret@"))
    monkeypatch.delenv("no_proxy")
    cli(f"{CRAWL} --index-url {dead_url}/whl/nightly/")
    assert index.seen[0].headers["Host"] in dead_url
    assert index.seen[0].headers["Proxy-Authorization"] == AUTHORIZATION
    assert cli.states() == {WHEEL: "listed"}


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT"])
def test_a_private_ca(cli, tmp_path, monkeypatch, variable):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with StandIn(tls=context) as secure:
        secure.add(WHEEL)
        assert "not trusted" in cli(f"{CRAWL} --index-url {secure.url}", code=3).err
        monkeypatch.setenv(variable, "ca.pem")
        cli(f"{CRAWL} --index-url {secure.url}")
    assert cli.states() == {WHEEL: "listed"}


@pytest.mark.parametrize(("cut", "code"), [(None, 0), (-12, 3)])
def test_gzip_counts_only_when_whole(cli, index, cut, code):
    body, headers = gzip.compress(index.page("torch/").encode())[:cut], {"Content-Encoding": "gzip"}
    index.fault = lambda _, path: (
        web.Response(body=body, headers=headers) if path == "torch/" else None
    )
    cli(f"{CRAWL} --package torch --retries 0", code=code)


def test_a_host_that_dies_midway_is_given_up_on(cli, index):
    index.root_links += [f"package{n}" for n in range(300)]

    def fault(request, path):
        if path:
            request.transport.abort()

    index.fault = fault
    assert "stopped answering" in cli(f"{CRAWL} --retries 0", code=3).err
    assert len(index.seen) < 100


def test_a_trickle_times_out(cli, index):
    async def trickle(request):
        response = web.StreamResponse()
        await response.prepare(request)
        for _ in range(1000):
            await response.write(b" ")
            await asyncio.sleep(0.05)
        return response

    index.fault = lambda request, path: trickle(request) if path == "torch/" else None
    assert "torch/: timed out" in cli(f"{CRAWL} --timeout 0.5 --retries 0", code=3).err


def test_backoff_is_jittered_and_grows(monkeypatch):
    monkeypatch.setattr(failures, "_FIRST_BACKOFF", 0.25)

    class Attempt:
        outcome = None

        def __init__(self, number):
            self.attempt_number = number

    first, fourth = ([failures.backoff(Attempt(n)) for _ in range(20)] for n in (1, 4))
    assert len(set(first)) > 1
    assert max(first) < min(fourth)


def test_windows_name_for_netrc_is_read(cli, index, tmp_path):
    (tmp_path / "_netrc").write_text("machine 127.0.0.1 login me password secret\n")
    index.add(nightly("2026-01-01"))
    cli("crawl --probe-budget 0")
    assert {seen.headers.get("Authorization") for seen in index.seen} == {"Basic bWU6c2VjcmV0"}
