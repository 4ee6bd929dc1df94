"""Where ranks find each other."""

import time
import uuid
from datetime import timedelta

from torch._C._distributed_c10d import PrefixStore, Store
from torch.distributed.rendezvous import rendezvous

from sifivits.utils.errors import UserError

PATIENCE = timedelta(minutes=30)  # for the slowest machine to start


def open_store(meeting: str, *, rank: int, size: int) -> Store:
    """At a `file://` or `env://` address."""
    store, *_ = next(rendezvous(meeting, rank, size, timeout=PATIENCE))
    store.set_timeout(PATIENCE)
    return PrefixStore(agree_on_a_name(store, rank=rank, size=size), store)


def agree_on_a_name(store: Store, *, rank: int, size: int) -> str:
    """One that no earlier launch had.

    After a restart, torchrun's store still holds the dead workers' addresses, at which the new
    ones would wait for ever. Its count of restarts is no help, as it differs between machines.
    """
    own = uuid.uuid4().hex
    if rank:
        store.set(f"asking/{rank}", own)
        name = store.get(f"answer/{own}").decode()
        store.set(f"{name}/heard/{rank}", "")
        return name
    deadline, waiting = time.monotonic() + PATIENCE.total_seconds(), list(range(1, size))
    while waiting := [each for each in waiting if not store.check([f"{own}/heard/{each}"])]:
        if time.monotonic() > deadline:
            raise UserError(f"Rank {waiting[0]} has not started. Look at its machine's log.")
        for each in waiting:  # again and again, as a question may be an earlier launch's
            store.set(f"answer/{store.get(f'asking/{each}').decode()}", own)
        time.sleep(0.02)
    return own
