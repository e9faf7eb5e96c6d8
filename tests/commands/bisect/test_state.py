"""What a bisection saves, and gets back when it resumes."""

from dataclasses import replace

import pytest

from crawler.commands.bisect.samples import Sample
from crawler.commands.bisect.search import Step
from crawler.commands.bisect.state import BisectConfig, open_state
from crawler.model.errors import CannotTellError, InputError

CONFIG = BisectConfig(
    "2.9.1", "2026-04-13+f00d", False, "cpu", "3.12", "linux", ["torch"], ["true"]
)


def test_every_field_comes_back_for_builds_of_any_name(tmp_path):
    samples = (Sample(0), Sample(None), Sample(1, "KeyError", matched=True))
    with open_state(tmp_path, CONFIG, restart=False) as state:
        state.steps[CONFIG.bad] = Step("skip", "why", "it said", samples, fails_otherwise=True)
        state.commits[CONFIG.good] = "0bad"
        state.pending, state.held_versions, state.digests = "2.10.0", ["six==1"], {"/a.py": "1"}
        state.save()
    with open_state(tmp_path, CONFIG, restart=False) as resumed:
        assert resumed == state
    with open_state(tmp_path, CONFIG, restart=True) as restarted:
        assert not restarted.steps


def test_a_resumed_search_runs_with_the_password_that_was_not_saved(tmp_path):
    config = replace(CONFIG, command=["curl", "https://bob:s3cret@example.com/data"])
    with open_state(tmp_path, config, restart=False) as state:
        state.steps[config.good] = Step("good")
        state.save()
    assert "s3cret" not in (state.folder / "state.json").read_text()
    with open_state(tmp_path, config, restart=False) as resumed:
        assert resumed.steps
        assert resumed.config.command == config.command


def test_verdicts_given_by_hand_are_not_replaced_by_another_search(tmp_path):
    by_hand = replace(CONFIG, command=[])
    with open_state(tmp_path, by_hand, restart=False) as state:
        state.steps["a"], state.pending = Step("good"), "b"
        state.save()
    another = open_state(tmp_path, replace(by_hand, good="2.8.0"), restart=False)
    with pytest.raises(InputError, match="under way"), another:
        pass


def test_one_search_cannot_run_twice_at_once(tmp_path):
    first, second = (open_state(tmp_path, CONFIG, restart=False) for _ in range(2))
    with first, pytest.raises(CannotTellError, match="Another bisection"), second:
        pass
