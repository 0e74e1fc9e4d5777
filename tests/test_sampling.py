import heapq

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from rctlib.sampling import PriorityQueue, Shuffled
from rctlib.support.seeds import CPU


@given(st.integers(1, 400), st.integers(1, 9), st.integers(0, 99))
def test_the_queue_draws_what_a_heap_does(n, batch, seed):
    queue, random = PriorityQueue(n, batch, seed, CPU), np.random.RandomState(seed)
    heap = [(-priority, i) for i, priority in enumerate(queue.priority.tolist())]
    heapq.heapify(heap)
    per_epoch, seen = -(-n // batch), set()
    for step in range(per_epoch + 100):
        drawn = queue(step)
        assert set(drawn.tolist()) == {heapq.heappop(heap)[1] for _ in range(min(n, batch))}
        loss, ageing = torch.tensor(random.rand(len(drawn))), 0.1 * (step // per_epoch)
        queue.requeue(drawn, loss, ageing)
        for i, value in zip(drawn.tolist(), loss.tolist(), strict=True):
            heapq.heappush(heap, (ageing - value, i))
        seen.update(drawn.tolist())
        assert step < per_epoch - 1 or len(seen) == n


@given(st.integers(1, 40), st.integers(1, 50))
def test_each_pass_holds_every_example_once_wherever_it_starts(n, batch):
    sampler = Shuffled(n, batch, 0, CPU)
    stream = torch.cat([sampler(step) for step in range(n)])
    assert all(sorted(one.tolist()) == list(range(n)) for one in stream.split(n))
    assert torch.equal(Shuffled(n, batch, 0, CPU)(n - 1), stream[-min(n, batch) :])
