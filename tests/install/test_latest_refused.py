"""`install` and `run` of the latest day, when the index lists a wheel that it does not serve."""

from tests.support.days import ago
from tests.support.history import path_of, version
from tests.support.installers import installed
from tests.support.standin import refusal


def refuse(index, *paths):
    index.fault = lambda _, path: refusal() if path in paths else None


def test_the_newest_day_that_is_served_is_taken(cli, index, delisted, env):
    refuse(index, path_of(1, variant="cpu"), path_of(2, "torchvision", "cpu"))
    said = cli("install torch torchvision latest --variant cpu --python-exe", env.folder).err
    assert f"{ago(1)} is passed over" in said
    assert f"{ago(2)} is passed over" in said
    assert installed(env.site)["torch"] == version(3, local="+cpu")
    ran = cli("run torch --variant cpu -- python -c", "import torch; print(torch.__version__)")
    assert ran.out.strip() == version(2, local="+cpu")


def test_a_named_day_is_kept_and_so_is_the_newest_if_all_are_refused(cli, index, delisted, env):
    refuse(index, *(path_of(back, variant="cpu") for back in range(1, 9)))
    for day in ("latest", ago(1)):
        failed = cli(f"install torch {day} --variant cpu --python-exe", env.folder, code=3)
        assert "403" in failed.err
        assert "passed over" not in failed.err
    assert not installed(env.site)
