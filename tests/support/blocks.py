"""Faults for `StandIn.fault` that refuse wheels just as the index refuses a missing one."""

import random
import zlib

from tests.support.standin import refusal


def refusing(is_blocked):
    return lambda request, path: refusal() if path.endswith(".whl") and is_blocked(path) else None


def at_random(share, seed=0):
    chance = random.Random(seed)
    return refusing(lambda _: chance.random() < share)


def by_url(share):
    return refusing(lambda path: zlib.crc32(path.encode()) % 100 < 100 * share)


def behind_a_cache(index):
    """An edge goes on serving what it has served."""
    served = {seen.path for seen in index.seen if seen.status in (200, 206)}
    return refusing(lambda path: path not in served)
