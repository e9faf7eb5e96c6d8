"""Where an operation finds its catalog and its index, and whom it tells of its progress."""

from collections.abc import Callable
from typing import NamedTuple

from crawler.model.notices import Notice

DEFAULT_BUDGET = 10_000  # Probes a run.


class NetworkSettings(NamedTuple):
    concurrency: int = 16
    retries: int = 4
    timeout: float = 30


def _ignore(_: object) -> None:
    pass


class Settings(NamedTuple):
    db: str | None = None  # None for the usual catalog.
    index_url: str | None = None
    online: bool = False  # Whether to fetch what an answer lacks.
    switch_index: bool = False
    network: NetworkSettings = NetworkSettings()
    progress: Callable[[str], None] = _ignore  # Told the stage's name at each step.
    notify: Callable[[Notice], None] = _ignore
