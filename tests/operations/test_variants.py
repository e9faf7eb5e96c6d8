import pytest

from crawler.formats.gpu_facts import CUDA_HEADER
from tests.support.days import ago
from tests.support.wheels import cuda_header, nightly, wheel

TARGET = "--python 3.11 --platform linux"


@pytest.fixture(autouse=True)
def builds(index):
    """cu128 loses sm_70 after the fifth day back."""
    for back in range(3, 9):
        for variant, names in {
            "cu126": ["sm_60", "sm_70", "sm_80"],
            "cu128": ["sm_70", "sm_80"] if back >= 5 else ["sm_80"],
            "cu130": ["sm_80", "compute_120"],
            "rocm7.0": [],
            "cpu": [],
        }.items():
            path = nightly(ago(back), variant=variant)
            index.add(path, content=wheel(path, members={CUDA_HEADER: cuda_header(*names)}))


def verdicts(cli, options):
    return {one["variant"]: one for one in cli(f"variants {TARGET} --format json {options}").json}


def chosen(cli, options="", code=0):
    result = cli(f"resolve torch latest {TARGET} --online --variant auto {options}", code=code)
    return result if code else result.out.split(": ")[1].split(",")[0]


def test_architectures_are_read_by_range_once_and_kept(cli, index):
    cli("crawl --probe-budget 0")
    assert verdicts(cli, "--gpu 7.0")["cu126"]["runs"] is None
    online = verdicts(cli, f"--gpu 7.0 --date {ago(5)} --online")
    assert online["cu128"]["runs"] is True
    assert online["cu130"]["architectures"] == ["sm_80", "compute_120"]
    assert online["cpu"]["architectures"] is None
    assert {s.status for s in index.seen if s.method == "GET" and s.path.endswith(".whl")} == {206}
    newest = verdicts(cli, "--gpu 7.0 --online")["cu128"]
    assert (newest["runs"], newest["last_suited"]) == (False, str(ago(5)))
    index.seen.clear()
    cli(f"import {cli.db} --db other.db")
    assert verdicts(cli, f"--gpu 7.0 --date {ago(5)} --db other.db")["cu128"]["runs"] is True
    assert not index.seen


@pytest.mark.parametrize(
    ("options", "variant"),
    [
        ("--gpu 6.1 --driver 580", "cu126"),
        ("--gpu 8.6 --driver 535", "cu128"),
        ("--driver 535", "cu128"),
        ("--gpu 8.6", "cu130"),
        ("--gpu 8.6,7.0", "cu126"),
        ("--gpu gfx1100", "rocm7.0"),
        ("--gpu none", "cpu"),
    ],
)
def test_auto_for_a_described_machine(cli, options, variant):
    assert chosen(cli, options) == variant


def test_auto_detects(cli, gpu_tools):
    assert (
        "no NVIDIA or AMD GPU" in cli(f"resolve torch latest {TARGET} --online --variant auto").err
    )
    gpu_tools("echo gfx000; echo gfx90a", "rocm_agent_enumerator")
    assert chosen(cli) == "rocm7.0"
    gpu_tools("echo A100, 8.0, 580.65.06; echo GTX 1080, 6.1, 580.65.06")
    assert chosen(cli) == "cu126"
    gpu_tools("case $1 in *cap*) echo compute_cap is not valid; exit 2;; esac; echo K80, 470.1")
    assert "needs driver 525.60.13" in chosen(cli, code=1).err


def test_auto_never_falls_back_silently(cli, gpu_tools):
    assert "No build suits this GPU" in chosen(cli, "--gpu 3.5", code=1).err
    gpu_tools("echo NVIDIA-SMI has failed; exit 9")
    assert "NVIDIA-SMI has failed" in chosen(cli, code=3).err
    assert verdicts(cli, "")["cu130"]["runs"] is None


def test_a_range_gets_a_variant_that_suits_both_ends(cli):
    line = f"resolve torch --from {ago(7)} --to {ago(3)} --variant auto --gpu 7.0 --online"
    assert {day["variant"] for day in cli(f"{line} {TARGET} --format json").json} == {"cu126"}
