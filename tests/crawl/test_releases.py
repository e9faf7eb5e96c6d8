"""Reading the stable and test channels."""

from crawler.lookup.answer import answer
from crawler.model.selection import Selection
from crawler.model.settings import Settings


def read_on_demand(cli, channel, *packages, variant="cpu"):
    def question(context):
        states = [context.evidence.release_page(channel, name, variant) for name in packages]
        unread = [name for name, state in zip(packages, states, strict=True) if state == "unread"]
        context.gaps.need_release_pages(channel, unread, [variant])
        return states

    return answer(Settings(str(cli.db), online=True), Selection(channel=channel), question)


def test_a_new_catalog_reads_one_page_for_each_package(cli, index, released):
    states = read_on_demand(cli, "stable", "torch", "torchvision", "torchaudio")
    assert states == ["read", "read", "absent"]
    asked = sorted(seen.path for seen in index.seen)
    assert asked == ["stable/torch/", "stable/torchaudio/", "stable/torchvision/"]
    urls = dict(cli.sql("SELECT path, url FROM release_wheels"))
    assert len(urls) == 48
    assert all(url == index.url_of(path) for path, url in urls.items())


def test_a_missing_channel_stays_unread(cli, index, delisted):
    assert read_on_demand(cli, "test", "torchvision") == ["unread"]
    assert cli.sql("SELECT count(*) FROM pages") == [(0,)]
