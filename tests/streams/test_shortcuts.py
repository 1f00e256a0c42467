"""When a shortcut pauses a fetch, and that the fetch always takes over again."""

import asyncio

import pytest
from aiokafka import TopicPartition

from deadreckon.simulation.faults.loop import VirtualLoop
from deadreckon.streams.log import Record
from deadreckon.streams.shortcuts import QUIET_SECONDS, SHARED_SECONDS, Shortcuts

PLACE = TopicPartition("pods", 1)


class Reader:
    def __init__(self):
        self.shortcuts, self.next, self.told = Shortcuts(), 0, []

    def take(self, records):
        if is_next := records[0].offset == self.next:
            self.next += len(records)
        return is_next

    def pause(self, place):
        self.told.append("pause")

    def resume(self, place, offset):
        self.told.append(offset)

    async def write(self, *offsets, every=0.05):
        for offset in offsets:
            self.shortcuts.written([Record(*PLACE, offset, None, b"")])
            await asyncio.sleep(every)


@pytest.fixture
def play():
    def run(story):
        reader = Reader()

        async def reading():
            with reader.shortcuts.reading(PLACE, reader.take, reader):
                await story(reader)

        VirtualLoop().run(reading())
        return reader

    return run


def test_a_steady_flow_pauses_the_fetch_until_it_ends(play):
    async def story(reader):
        await reader.write(*range(100))
        assert reader.told == ["pause"]
        await asyncio.sleep(QUIET_SECONDS)
        assert reader.told == ["pause", 100]

    assert play(story).told == ["pause", 100]


def test_rare_records_are_handed_over_and_pause_nothing(play):
    reader = play(lambda reader: reader.write(*range(10), every=2 * QUIET_SECONDS))
    assert (reader.next, reader.told) == (10, [])


def test_another_producers_record_brings_the_fetch_back_for_a_minute(play):
    async def story(reader):
        await reader.write(0, 1, 2, 4)
        assert (reader.next, reader.told) == (3, ["pause", 3])
        reader.next = 5
        await reader.write(*range(5, 50))
        assert (reader.next, reader.told) == (50, ["pause", 3])
        await asyncio.sleep(SHARED_SECONDS)
        await reader.write(50, 51, 52)
        assert reader.told == ["pause", 3, "pause"]

    play(story)


def test_a_reader_gets_no_records_with_a_hole_none_of_other_partitions_and_none_once_it_has_left(play):
    async def story(reader):
        reader.shortcuts.written([Record(*PLACE, offset, None, b"") for offset in (0, 2)])
        reader.shortcuts.written([Record("pods", 0, 0, None, b"")])
        assert reader.next == 0
        await reader.write(0, 1, 2)

    reader = play(story)
    reader.shortcuts.written([Record(*PLACE, 3, None, b"")])
    assert (reader.next, reader.told) == (3, ["pause", 3])
