import random
import time

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.engine.pool import Pool, give_way
from streamer.engine.queue import Queue, QueueRule
from tests.support.running import assert_counts_add_up

POLICIES = ["block", "drop_oldest", "drop_newest"]


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("policy", "kept"), [("drop_oldest", [3, 4, 5]), ("drop_newest", [1, 2, 3])]
)
async def test_a_full_queue_drops_by_its_policy_and_says_so(policy, kept, caplog):
    queue = Queue("q", "s", QueueRule(3, policy))
    await queue.put([1, 2, 3, 4, 5])
    assert queue.take(9) == kept
    assert queue.statistics()["dropped"] == 2
    assert "q cannot keep up" in caplog.text


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("policy", "kept"), [("drop_oldest", [-1, 4, -2]), ("drop_newest", [-1, 1, -2])]
)
async def test_precious_items_are_given_up_last(policy, kept):
    queue = Queue("q", "s", QueueRule(3, policy), precious=lambda item: item < 0)
    for item in (-1, 1, 2, 3, 4, -2):
        await queue.put([item])
    assert queue.take(9) == kept


@pytest.mark.anyio
async def test_a_producer_waits_for_room_until_the_consumer_leaves():
    queue = Queue("q", "s", QueueRule(2, "block"))
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(queue.put, [1, 2, 3, 4, 5])
        await anyio.wait_all_tasks_blocked()
        assert queue.statistics()["offered"] == 2
        queue.abandon()
    assert queue.statistics()["queued"] == 2


@given(
    policy=st.sampled_from(POLICIES),
    size=st.integers(1, 6),
    on_threads=st.tuples(st.booleans(), st.booleans()),
    cancel_after=st.none() | st.integers(1, 60),
    seed=st.integers(0, 999),
)
def test_counts_add_up_under_random_timing_and_cancellation(
    policy, size, on_threads, cancel_after, seed
):
    queue, got, snapshots, pool = (
        Queue("q", "s", QueueRule(size, policy)),
        [],
        [],
        Pool("streamer test", 2),
    )
    chance = random.Random(seed)

    async def dawdle():
        snapshots.append(queue.statistics())
        time.sleep(chance.choice([0, 0, 0, 0.0005]))
        await give_way()

    async def produce():
        for first in range(0, 90, 3):
            await queue.put([first, first + 1, first + 2])
            await dawdle()
        queue.close()

    async def consume():
        while (item := await queue.get()) is not None:
            got.append(item)
            await dawdle()

    async def place(work, on_thread):
        await (pool.run(work()) if on_thread else work())

    async def main():
        async with anyio.create_task_group() as tasks:
            for work, on_thread in zip((produce, consume), on_threads, strict=True):
                tasks.start_soon(place, work, on_thread)
            if cancel_after:
                while len(snapshots) < min(cancel_after, 30):
                    await anyio.sleep(0)
                tasks.cancel_scope.cancel()

    anyio.run(main)
    pool.close()
    for thread in pool.threads:
        thread.join()

    final = queue.statistics()
    assert_counts_add_up([*snapshots, final])
    assert final["delivered"] == len(got)
    assert got == sorted(set(got))
    if policy == "block":
        assert got == list(range(len(got) if cancel_after else 90))
