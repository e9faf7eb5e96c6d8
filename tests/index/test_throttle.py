import asyncio

from crawler.index.retries import Throttle


async def most_at_once(throttle):
    """How many get through the gate before any leaves."""
    inside, release = [], asyncio.Event()

    async def enter():
        async with throttle:
            inside.append(True)
            await release.wait()

    tasks = [asyncio.create_task(enter()) for _ in range(20)]
    await asyncio.sleep(0)
    number = len(inside)
    release.set()
    await asyncio.gather(*tasks)
    return number


def test_it_narrows_by_half_and_widens_again_to_its_full_width():
    async def widths():
        throttle = Throttle(8)
        throttle.slow_down(0)
        await most_at_once(throttle)  # Slots are withheld as their requests end.
        narrowed = await most_at_once(throttle)
        for _ in range(100):
            throttle.succeeded()
        return narrowed, await most_at_once(throttle)

    assert asyncio.run(widths()) == (4, 8)
