"""Sets of releases and candidates."""

import hashlib
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler import CannotTellError, Catalog, InputError, NotFoundError
from crawler.model.gpus import CUDA_HEADER
from tests.support import wheels
from tests.support.history import release_path
from tests.support.installers import INSTALLERS, install

TAGS = "cp311-cp311-manylinux_2_28_x86_64"
TARGET = "--python 3.11 --platform linux --online"
VISION = "--package torch,torchvision"


def path(package, version, variant="cpu", tags=TAGS, channel="stable"):
    return f"{channel}/{variant}/{package}-{version}+{variant}-{tags}.whl"


def publish(index, torch, vision=None, audio=None, variant="cpu", **facts):
    index.add(path("torch", torch, variant), **facts)
    for name, version in (("torchvision", vision), ("torchaudio", audio)):
        if version:
            index.add(path(name, version, variant), requires=[f"torch=={torch}"], **facts)


def versions(result):
    return [wheel["version"].partition("+")[0] for wheel in result.json["wheels"]]


def resolve(cli, what, variant="cpu", **options):
    return cli(f"resolve {what} --variant {variant} {TARGET} --format json", **options)


@pytest.mark.parametrize("installer", INSTALLERS)
def test_a_release_installs_with_its_companion_and_triton(cli, released, installer):
    cli(f"resolve 2.9.0 {VISION} --variant cu128 --online -o set.txt")
    assert Path("set.txt").read_text().startswith("# PyTorch release 2.9.0: cu128")
    found = install(installer, "-r", "set.txt")
    assert (found["torch"], found["torchvision"]) == ("2.9.0+cu128", "0.24.0+cu128")
    assert found.get("triton", "3.5.0") == "3.5.0"


def test_a_new_catalog_needs_few_requests_and_no_probe(cli, index):
    for minor in range(1, 12):
        publish(index, f"2.{minor}.0", f"0.{minor + 15}.0", f"2.{minor}.0")
        publish(index, f"2.{minor}.1", f"0.{minor + 15}.1", f"2.{minor}.1")
    found = resolve(cli, "torch==2.9.1 --package torch,torchvision,torchaudio")
    assert versions(found) == ["2.9.1", "0.24.1", "2.9.1"]
    assert (found.json["date"], found.json["channel"]) == (None, "stable")
    assert {wheel["channel"] for wheel in found.json["wheels"]} == {"stable"}
    assert len(index.seen) <= 7
    assert {(seen.method, seen.status) for seen in index.seen} == {("GET", 200)}


@settings(max_examples=12)
@given(order=st.permutations(range(6)), wanted=st.integers(0, 5))
def test_the_metadata_decides_whatever_the_numbers(cli, index, order, wanted):
    index.files.clear()
    for file in cli.db.parent.glob("catalog.db*"):
        file.unlink()
    for minor, own in enumerate(order):
        publish(index, f"2.{minor}.0", f"0.{own + 15}.0")
    assert versions(resolve(cli, f"2.{wanted}.0 {VISION}"))[1] == f"0.{order[wanted] + 15}.0"


def test_a_companions_pin_can_come_first(cli, index):
    publish(index, "2.7.1", "0.22.1")
    publish(index, "2.8.0", "0.23.0")
    found = resolve(cli, "torchvision==0.22.1")
    assert (found.json["release"], versions(found)) == ("2.7.1", ["2.7.1", "0.22.1"])
    clash = resolve(cli, "torch==2.8.0 torchvision==0.22.1", code=1)
    assert "pins torch==2.7.1, not 2.8.0" in clash.err
    unknown = resolve(cli, "torchvision==0.22.9", code=1).err
    assert "no torchvision 0.22.9; the nearest are 0.22.1 and 0.23.0" in unknown
    assert "2.8.0" not in unknown


def test_loose_pins_are_taken_only_where_no_other_torch_claims_them(cli, index):
    publish(index, "2.9.0")
    publish(index, "2.10.0", "0.25.0", "2.10.0")
    publish(index, "2.12.0")
    index.add(path("torchaudio", "2.11.0"))
    index.add(path("torchvision", "0.26.0"), requires=["torch>=2.11"])
    index.add(path("torchvision", "0.3.0"), requires=["torch>=1.1"])
    index.add(path("torchvision", "0.23.0"), requires=["torch==2.8.0"])
    found = resolve(cli, "2.12.0")
    assert versions(found) == ["2.12.0", "0.26.0", "2.11.0"]
    assert "asks only for torch>=2.11" in found.err
    assert "torchaudio 2.11.0 pins no version of torch" in found.err
    missing = resolve(cli, f"2.9.0 {VISION}", code=1)
    assert "0.23.0 pins torch==2.8.0 and 0.25.0 pins torch==2.10.0" in missing.err
    resolve(cli, "2.9.0 --package torchaudio", code=1)


def test_a_companion_that_never_pins_torch_is_not_paired_by_guessing(cli, index):
    for torch, codec in (("2.7.1", "0.5"), ("2.8.0", "0.7.0"), ("2.9.0", "0.8.1")):
        publish(index, torch)
        index.add(path("torchcodec", codec))
    unpaired = resolve(cli, "2.7.1 torchcodec", code=3).err
    assert "add torchcodec==VERSION" in unpaired
    assert "has 0.5, 0.7.0, 0.8.1." in unpaired
    assert "add torch==VERSION" in resolve(cli, "torchcodec==0.5", code=3).err
    for named in ("2.7.1 torchcodec==0.5", "torch<2.8 torchcodec==0.5", "2.7.1 torchcodec<0.6"):
        assert versions(resolve(cli, f"{named} --channel stable")) == ["2.7.1", "0.5"]
    for newest in ("2.9.0 torchcodec", "torchcodec==0.8.1", "latest torchcodec"):
        found = resolve(cli, f"{newest} --channel stable")
        assert versions(found) == ["2.9.0", "0.8.1"]
        assert "nothing shows that it works with this one" in found.err


def test_a_companion_that_dropped_its_pin_goes_with_any_later_torch(cli, index):
    publish(index, "2.10.0", audio="2.10.0")
    for version in ("2.11.0", "2.12.0"):
        publish(index, version)
        index.add(path("torchaudio", version))
    assert versions(resolve(cli, "2.11.0 torchaudio")) == ["2.11.0", "2.12.0"]


def test_relics_strays_and_copies_are_never_taken(cli, index):
    index.add(path("torch", "2.9.1"), requires=["requests"])
    index.add(
        "stable/torchvision-0.1.6-py3-none-any.whl", "stable/requests-2.28.1-py3-none-any.whl"
    )
    index.add(path("torchvision", "0.25.0.dev20251001"), requires=["torch==2.9.1"])
    assert resolve(cli, f"2.9.1 {VISION}", code=1).json["blocker"] == "torchvision"
    assert versions(resolve(cli, "2.9.1 --package torch")) == ["2.9.1"]


def test_build_tags_top_level_files_and_no_metadata_files(cli, index):
    mac = "cp311-none-macosx_11_0_arm64"
    index.add(*(f"stable/cpu/torch-2.1.0{tag}-{mac}.whl" for tag in ("", "-2", "-10")))
    for name in (f"torchvision-0.16.0-{mac}.whl", f"cpu/torchvision-0.16.0+d801a34-{mac}.whl"):
        index.add(f"stable/{name}", requires=["torch==2.1.0"], metadata_file=False)
    line = f"resolve 2.1.0 {VISION} --variant cpu --python 3.11 --platform macos --online"
    assert [wheel["filename"] for wheel in cli(f"{line} --format json").json["wheels"]] == [
        f"torch-2.1.0-10-{mac}.whl",
        f"torchvision-0.16.0-{mac}.whl",
    ]


def test_what_is_missing_is_named_with_what_there_is(cli, index):
    for version in ("2.8.0", "2.9.1", "2.10.0"):
        publish(index, version)
    publish(index, "2.9.1", variant="cu128")
    index.add("stable/torchvision-0.4.0-cp27-cp27mu-manylinux1_x86_64.whl")
    index.add(path("torchvision", "0.24.1"))
    assert "nearest are 2.9.1 and 2.10.0" in resolve(cli, "2.9.7", code=1).err
    assert "nearest is 2.10.0" in resolve(cli, "3.0.0", code=1).err
    assert "only for cpu, cu128" in resolve(cli, "2.9.1", "cu118", code=1).err
    assert "this variant, only for cpu " in resolve(cli, f"2.9.1 {VISION}", "cu128", code=1).err
    line = "resolve 2.9.1 --variant cpu --online"
    assert "only for 3.11" in cli(f"{line} --python 3.9 --platform linux", code=1).err
    assert "only for linux_x86_64" in cli(f"{line} --python 3.11 --platform windows", code=1).err


def test_a_channel_that_cannot_be_read_is_no_reason_for_a_nightly(cli, delisted):
    assert "Cannot tell" in resolve(cli, "2.9.1", code=3).err
    assert not cli(f"resolve latest --channel test --variant cpu {TARGET}", code=3).out


def test_an_old_page_does_not_prove_that_a_higher_version_was_never_released(cli, index, clock):
    publish(index, "2.9.1")
    resolve(cli, "2.10.0", code=1)
    clock.set(3)
    cli("resolve 2.10.0 --variant cpu --python 3.11 --platform linux", code=3)
    publish(index, "2.10.0")
    assert versions(resolve(cli, "2.10.0 --package torch")) == ["2.10.0"]


def test_latest_is_the_highest_with_a_set(cli, index):
    publish(index, "2.9.1", "0.24.1")
    publish(index, "2.10.0", "0.25.0")
    publish(index, "2.11.0")
    found = resolve(cli, f"latest --channel stable {VISION}")
    assert versions(found) == ["2.10.0", "0.25.0"]
    assert "2.11.0 has none" in found.err


def test_triton_comes_from_the_channel_or_is_said_to_be_missing(cli, index):
    index.add(*(f"stable/triton-{version}-{TAGS}.whl" for version in ("3.8.0", "3.8.1", "3.9.0")))
    publish(index, "2.14.1", requires=["triton~=3.8.0"])
    publish(index, "2.14.0", requires=["triton==3.7.0"])
    publish(index, "2.13.0", requires=["triton-rocm==3.7.0"])
    assert versions(resolve(cli, "2.14.1 --package torch")) == ["2.14.1", "3.8.1"]
    assert "triton==3.7.0, which the channel lacks" in resolve(cli, "2.14.0 --package torch").err
    assert resolve(cli, "2.13.0 --package torch", code=1).json["blocker"] == "triton-rocm"


def test_a_candidates_urls_carry_the_hash_of_what_is_there_now(cli, index, released):
    line, torch = (
        f"resolve 2.10.0rc {VISION} --variant cpu --online",
        release_path("2.10.0", variant="cpu"),
    )
    for note in ("rc1", "rc2"):
        index.files[torch].content = wheels.wheel(torch, members={"torch/__init__.py": note})
        digest = hashlib.sha256(index.content(torch)).hexdigest()
        assert f"torch @ {index.url_of(torch)}#sha256={digest}\n" in cli(line).out
    sources = tomllib.loads(cli(f"{line} --format uv").out)["tool"]["uv"]["sources"]
    assert sources["torch"] == {"url": index.url_of(torch)}
    assert cli(f"{line} --format pins").out == "torch==2.10.0\ntorchvision==0.25.0\n"
    found = Catalog().resolve_release("2.10.0rc", variant="cpu", packages="torchvision")
    assert found.requirements() == cli(line).out


def test_auto_reads_the_releases_own_architectures(cli, index):
    for variant, oldest in (("cu126", "sm_60"), ("cu128", "sm_75")):
        publish(index, "2.8.0", "0.23.0", variant=variant)
        torch = path("torch", "2.8.0", variant)
        header = {CUDA_HEADER: wheels.cuda_header(oldest, "sm_90")}
        index.files[torch].content = wheels.wheel(torch, members=header)
    publish(index, "2.8.0", "0.23.0")
    for gpu, variant in (("sm_61", "cu126"), ("sm_90", "cu128")):
        for what in (f"2.8.0 {VISION}", f"latest --channel stable {VISION}", "torchvision==0.23.0"):
            assert (
                resolve(cli, f"{what} --gpu {gpu} --driver 580", "auto").json["variant"] == variant
            )
    rows = cli(f"variants 2.8.0 --gpu sm_61 --driver 580 {TARGET} --format json").json
    assert [(r["variant"], r["runs"], r["auto"], r["release"], r["date"]) for r in rows] == [
        ("cu128", False, False, "2.8.0", None),
        ("cu126", True, True, "2.8.0", None),
        ("cpu", True, False, "2.8.0", None),
    ]
    assert "nearest is 2.8.0" in cli(f"variants 2.8.1 {TARGET}", code=1).err


def test_auto_passes_over_a_candidates_variant_that_lacks_a_companion(cli, index):
    for variant in ("cu126", "cu128"):
        torch = path("torch", "2.10.0", variant, channel="test")
        header = {CUDA_HEADER: wheels.cuda_header("sm_90")}
        index.add(torch, content=wheels.wheel(torch, members=header))
    index.add(path("torchvision", "0.25.0", "cu126", channel="test"), requires=["torch==2.10.0"])
    found = resolve(cli, f"2.10.0rc {VISION} --gpu sm_90 --driver 580", "auto")
    assert found.json["variant"] == "cu126"


def test_an_old_page_is_read_again_before_a_loose_companion_is_taken(cli, index, clock):
    publish(index, "2.12.0")
    index.add(path("torchaudio", "2.11.0"))
    assert versions(resolve(cli, "2.12.0 torchaudio")) == ["2.12.0", "2.11.0"]
    publish(index, "2.12.0", audio="2.12.0")
    clock.set(1)
    assert versions(resolve(cli, "2.12.0 torchaudio")) == ["2.12.0", "2.12.0"]


def test_rocms_libraries_are_found_in_the_releases_own_channel(cli, index):
    publish(index, "2.14.0", variant="rocm7.14", requires=["rocm[libraries]==7.14.0"])
    index.add("stable/rocm7.14/rocm-7.14.0-py3-none-any.whl")
    found = resolve(cli, "2.14.0 --package torch", "rocm7.14").json
    assert (found["find_links"], found["verified"]) == (
        [index.url_of("stable/rocm7.14/rocm/")],
        True,
    )


def test_diff_compares_releases(cli, released):
    found = cli(f"diff 2.8.0 2.9.1 --variant cu128 {VISION} --online --format json").json
    assert (found["from"], found["to"]) == ("2.8.0", "2.9.1")
    assert found["versions"][1]["after"] == "0.24.1+cu128"
    assert [(pin["dependency"], pin["before"], pin["after"]) for pin in found["pins"]] == [
        ("triton", "==3.4.0", "==3.5.1"),
        ("torch", "==2.8.0", "==2.9.1"),
    ]
    line = "diff 2.8.0 2.10.0rc --variant cu128 --online --format json --pin"
    assert [span["to"] for span in cli(line, "triton").json["history"]] == [
        *("2.8.0", "2.9.0", "2.9.1", "2.10.0rc")
    ]
    cli("diff 2.8.0 2.8.5 --variant cu128 --online", code=1)


def test_the_library_resolves_what_the_catalog_has_read(cli, released):
    with pytest.raises(CannotTellError):
        Catalog().resolve_release("2.9.1", variant="cpu")
    for release in ("2.8.0", "2.9.1"):
        cli(f"resolve {release} {VISION} --variant cpu --online")
    found = Catalog().resolve_release("latest", variant="cpu", packages=["torch", "torchvision"])
    assert (found.date, found.channel, found.release) == (None, "stable", "2.9.1")
    assert Catalog().diff("2.8.0", "2.9.1", variant="cpu", packages="torch").after == "2.9.1"
    with pytest.raises(NotFoundError, match="nearest"):
        Catalog().resolve_release("2.8.1", variant="cpu")
    with pytest.raises(InputError):
        Catalog().resolve_release("2026-04-13", variant="cpu")
