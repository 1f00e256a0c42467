import asyncio

import pytest

from deadreckon.simulation.faults.loop import Process, Stuck, VirtualLoop


def test_a_year_of_sleep_takes_no_time_and_timers_fire_in_order():
    loop, woken = VirtualLoop(), []

    async def sleeper(seconds):
        await asyncio.sleep(seconds)
        woken.append(loop.time())

    async def main():
        await asyncio.gather(sleeper(365 * 86400), sleeper(2), sleeper(1))

    loop.run(main())
    assert woken == [1, 2, 365 * 86400]


def test_a_frozen_process_and_its_children_do_nothing_until_it_thaws():
    loop, process, ticks = VirtualLoop(), Process("ticker"), []

    async def tick():
        while True:
            await asyncio.sleep(1)
            ticks.append(loop.time())

    async def parent():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(tick())

    async def main():
        loop.spawn(process, parent())
        await asyncio.sleep(1.5)
        loop.freeze(process)
        await asyncio.sleep(10)
        loop.thaw(process)
        await asyncio.sleep(1.2)

    loop.run(main())
    assert ticks == [1, 11.5, 12.5]


def test_a_killed_process_runs_no_clean_up_during_the_run():
    loop, process, story = VirtualLoop(), Process("victim"), []

    async def victim():
        try:
            await asyncio.sleep(5)
            story.append("woke")
        finally:
            story.append("cleaned up")

    async def main():
        loop.spawn(process, victim())
        await asyncio.sleep(1)
        loop.kill(process)
        loop.thaw(process)
        await asyncio.sleep(60)
        story.append("run over")

    loop.run(main())
    assert story == ["run over", "cleaned up"]


def test_spinning_and_waiting_for_nothing_are_both_named():
    async def spin():
        while True:
            await asyncio.sleep(0)

    async def hang():
        await asyncio.Event().wait()

    with pytest.raises(Stuck, match="spins"):
        VirtualLoop().run(spin())
    with pytest.raises(Stuck, match="no timer"):
        VirtualLoop().run(hang())
