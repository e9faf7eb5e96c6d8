"""The prober learns how each package names its wheels."""

import pytest

from crawler import Catalog
from crawler.model.variants import variant_named_by
from tests.support.days import ago
from tests.support.wheels import nightly

ABI3 = "abi3-manylinux_2_24_x86_64.manylinux_2_28_x86_64"


@pytest.fixture(autouse=True)
def torch(index):
    index.add(nightly(ago(1), variant="cu126"))


@pytest.mark.parametrize(
    ("listed", "back", "base", "tags"),
    [
        (f"cp310-{ABI3}", 75, "0.19.0", f"cp310-{ABI3}"),
        (f"cp310-{ABI3}", 550, "0.12.0", f"cp39-{ABI3}"),
        (f"cp310-{ABI3}", 120, "0.18.0", "cp311-cp311-manylinux_2_28_x86_64"),
        ("py3-none-any", 200, "0.16.0", "py3-none-any"),
    ],
)
@pytest.mark.parametrize("narrowing", ["", "--variant cu126 --python 3.11 --platform linux"])
def test_shared_tags(cli, index, listed, back, base, tags, narrowing):
    wanted = nightly(ago(back), "torchao", base, "cu126", tags)
    index.add(nightly(ago(10), "torchao", "0.19.0", "cu126", listed))
    index.add(wanted, listed=False)
    cli(f"probe --package torchao --date {ago(back)} {narrowing}")
    assert cli.states()[wanted] == "unlisted"


def test_a_build_number_that_was_never_seen_leaves_its_days_in_doubt(cli, index):
    def fbgemm(back, variant, local):
        day = ago(back)
        version = f"{day.year}.{day.month}.{day.day}+{local}"
        return f"{variant}/fbgemm_gpu-{version}-cp311-cp311-manylinux_2_28_x86_64.whl"

    for back in range(1, 20):
        build = "rocm7.0.51831" if back < 12 else "rocm7.0.2"
        index.add(fbgemm(back, "cpu", "cpu"), fbgemm(back, "rocm7.0", build), listed=back < 5)
    cli("probe --package fbgemm_gpu --last 19")
    line = "query fbgemm_gpu --variant rocm7.0 --date"
    cli(f"{line} {ago(11)}")
    assert "cannot be guessed" in cli(f"{line} {ago(15)}", code=3).err
    assert Catalog().covers(ago(15), package="fbgemm_gpu", variant="cpu")


def test_a_preview_is_a_variant_whose_names_cannot_be_guessed(cli, index, tmp_path):
    def preview(back):
        local = f"rocm10.2.0a{ago(back + 4):%Y%m%d}"
        return nightly(ago(back), variant="rocm-preview").replace("+rocm-preview", f"+{local}")

    index.add(preview(1))
    index.add(preview(9), listed=False)
    selection = f"--date {ago(9)} --variant rocm-preview"
    cli(f"probe --package torch {selection}")
    assert "Try:" not in cli(f"query {selection}", code=3).err
    cli(f"crawl --probe-budget 0 --index-url {index.url}rocm-preview/")
    assert variant_named_by(preview(9).split("+")[1].split("-")[0]) == "rocm-preview"
