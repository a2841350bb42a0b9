"""Faults that strike a Roost one after another, while users of two teams work and backups are made."""

import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.roost.recovery import host
from tests.roost.recovery.chaos_users import User
from tests.support import eventually

PROCESSES = ("web", "worker", "relay", "beat", "redis", "postgres", "egress", "pressure")
FAULTS = [*itertools.product(("kill", "stall"), PROCESSES), *[("fill", "the store"), ("press", "memory")] * 2]
LASTING_S = (0.5, 1, 1, 2, 3)
LONG_STALL_S, LONG_STALL_EVERY = 25, 20
"""Longer than the worker waits for the proxy."""
BACKUP_EVERY = 25


def strike(stack, kind, target, lasting_s):
    if kind == "kill":
        eventually(lambda: host.kill(stack, target), 60)
    elif kind == "stall":
        with host.stalled(stack, target):
            time.sleep(lasting_s)
    else:
        with host.full_disk(stack) if kind == "fill" else host.little_memory(stack):
            time.sleep(lasting_s + 1)


def run(stack, runtimes, operations, faults, seed, back_up):
    """Returns the users, whose workspaces are still there, and how often each thing happened.

    The seed fixes each user's operations and the order of the faults. Where a fault lands is up to the scheduler.
    """
    dice, keys = random.Random(seed), itertools.cycle([stack.api_key, stack.new_team().api_key])
    users = [User(stack.client(next(keys)), f"user{at}", name, dice.random()) for at, name in enumerate(runtimes)]
    turns, taken, failed, over = threading.Semaphore(0), threading.Semaphore(0), threading.Event(), threading.Event()

    def work(user):
        try:
            user.begin()
            while turns.acquire() and not (failed.is_set() or over.is_set()):
                taken.release()
                user.act()
            user.check()
        except BaseException:
            failed.set()
            taken.release(operations)
            raise

    tally, backups, began = Counter(), [], time.monotonic()
    order = [fault for _ in range(faults) for fault in dice.sample(FAULTS, len(FAULTS))][:faults]
    with ThreadPoolExecutor(len(users)) as threads, ThreadPoolExecutor(1) as beside:
        working = [threads.submit(work, user) for user in users]
        try:
            for number, (kind, target) in enumerate(order, 1):
                if number % BACKUP_EVERY == 2:
                    backups.append(beside.submit(back_up))
                turns.release(operations // faults)
                for _ in range(operations // faults):
                    taken.acquire()
                if failed.is_set():
                    break
                time.sleep(dice.random() * 0.3)  # the last operations of this round are under way
                stalls = sum(count for name, count in tally.items() if name.startswith("stall"))
                is_long = kind == "stall" and stalls % LONG_STALL_EVERY == LONG_STALL_EVERY // 4
                print(f"{time.monotonic() - began:6.1f} s: {number}. {kind} {target}", flush=True)
                strike(stack, kind, target, LONG_STALL_S if is_long else dice.choice(LASTING_S))
                tally[f"{kind} {target}"] += 1
        finally:
            over.set()
            turns.release(len(users))
    for future in working:
        future.result()
    tally.update("backup" if each.result() else "backup interrupted" for each in backups)
    return users, sum((user.tally for user in users), tally)
