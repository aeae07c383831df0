"""The clients of network.py. Every system gets the same ones."""

import asyncio
import os
import random
import statistics
import sys
import time
from collections import Counter
from contextlib import suppress
from itertools import count, pairwise

import aiohttp
from network_systems import BATCH, Snowray

VALUE_BYTES = 100
BATCHES_IN_FLIGHT = 10
STEADY_RATE = 200
START_S = 300


async def send(session, system, url, count, query=""):
    """Seconds until these new values are acknowledged."""
    noise = os.urandom(VALUE_BYTES * count)
    path, body = system.request([noise[at : at + VALUE_BYTES] for at in range(0, len(noise), VALUE_BYTES)])
    began = time.perf_counter()
    async with session.post(url + path + query, data=body) as response:
        await response.read()
        response.raise_for_status()
    return time.perf_counter() - began


async def statuses(session, system):
    return [await (await session.get(url + "/status")).json() for url in system.urls]


async def warm_up(session, system):
    """Until every node has all of its links, and has acknowledged a value."""
    deadline = time.monotonic() + START_S
    while time.monotonic() < deadline:
        try:
            peers = await statuses(session, system) if isinstance(system, Snowray) else []
            if all(status["peers"] == len(system.urls) - 1 for status in peers):
                return [await send(session, system, url, 1) for url in system.urls[:10]]
        except aiohttp.ClientError:
            pass
        await asyncio.sleep(0.2)
    sys.exit("the network did not start")


async def light_load(system, requests):
    """One at a time, to each node in turn, after a random pause. Milliseconds, and the processor's."""
    async with aiohttp.ClientSession() as session:
        await warm_up(session, system)
        took, used_s = [], system.cpu_s()
        for i in range(requests):
            await asyncio.sleep(random.uniform(0.02, 0.12))
            took.append(1000 * await send(session, system, system.urls[i % len(system.urls)], 1))
    return took, 1000 * (system.cpu_s() - used_s) / requests


async def heavy_load(system, *, seconds=float("inf"), values=float("inf")):
    """Acknowledged values a second, the median milliseconds for a batch, and processor µs for a value."""
    async with aiohttp.ClientSession() as session:
        await warm_up(session, system)
        began, used_s, took = time.perf_counter(), system.cpu_s(), []

        async def client(url):
            while time.perf_counter() - began < seconds and BATCH * (len(took) + BATCHES_IN_FLIGHT) <= values:
                took.append(await send(session, system, url, BATCH))

        await asyncio.gather(*(client(system.urls[i % len(system.urls)]) for i in range(BATCHES_IN_FLIGHT)))
    count = BATCH * len(took)
    rate = count / (time.perf_counter() - began)
    return rate, 1000 * statistics.median(took), 1e6 * (system.cpu_s() - used_s) / count


async def flood(system, seconds):
    """Batches that do not wait, as fast as they are answered. Final values a second, and HTTP's statuses."""
    answers = Counter()
    async with aiohttp.ClientSession() as session:
        await warm_up(session, system)

        async def client(url):
            while True:
                try:
                    await send(session, system, url, BATCH, "?wait=false")
                    answers["taken"] += 1
                except aiohttp.ClientResponseError as error:
                    answers[error.status] += 1
                    await asyncio.sleep(0.05)

        async def landed():
            lines = (await (await session.get(system.urls[0] + "/metrics")).text()).splitlines()
            (line,) = (one for one in lines if one.startswith("snowray_final_transactions_total"))
            return float(line.split()[1]), time.perf_counter()

        clients = [asyncio.create_task(client(url)) for url in 2 * system.urls]
        while not answers[429] and not any(task.done() for task in clients):
            await asyncio.sleep(0.1)
        before, began = await landed()
        await asyncio.sleep(seconds)
        after, ended = await landed()
        for task in clients:
            task.cancel()
    return (after - before) / (ended - began), dict(answers)


async def from_proposal(system, heights):
    """Each value goes to every node at once. So its proposer has it at once, and each node reports on it."""

    async def receipt_ms(session, url, value, began):
        async with session.post(url + "/tx", data=value) as response:
            response.raise_for_status()
        return 1000 * (time.perf_counter() - began)

    async with aiohttp.ClientSession() as session:
        await warm_up(session, system)
        took = []
        for _ in range(heights):
            await asyncio.sleep(random.uniform(0.1, 0.2))
            value, began = os.urandom(VALUE_BYTES), time.perf_counter()
            took += await asyncio.gather(*(receipt_ms(session, url, value, began) for url in system.urls))
    return statistics.median(took)


async def pauses(system, stop, seconds, ahead):
    """The seconds between receipts, in order, once `stop` has been given the node that leads.

    That is the one that leads `ahead` heights after the last receipt. Values go to the others at a steady
    rate, whatever becomes of earlier ones. The last pause ends with the trial, and not with a receipt.
    """
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await warm_up(session, system)
        urls, times, requests, latest = list(system.urls), [], set(), asyncio.Queue()

        async def one(url):
            path, body = system.request([os.urandom(VALUE_BYTES)])
            with suppress(aiohttp.ClientError):
                async with session.post(url + path, data=body, raise_for_status=True) as response:
                    latest.put_nowait(await response.json())
                times.append(time.perf_counter())

        async def steady():
            began = time.perf_counter()
            for i in count():
                await asyncio.sleep(began + i / STEADY_RATE - time.perf_counter())
                requests.add(asyncio.create_task(one(urls[i % len(urls)])))

        requests.add(asyncio.create_task(steady()))
        await asyncio.sleep(1)
        latest = asyncio.Queue()
        node = await system.leader(session, await latest.get(), ahead)
        stop(node)
        del urls[node]
        times[:] = [time.perf_counter()]
        await asyncio.sleep(seconds)
        gaps = [later - earlier for earlier, later in pairwise([*times, time.perf_counter()])]
        for request in requests:
            request.cancel()
    return gaps
