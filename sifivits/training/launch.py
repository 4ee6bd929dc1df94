"""Starting a run: in this process, in spawned processes, or under a launcher such as torchrun."""

import logging
import multiprocessing
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.queues import SimpleQueue
from pathlib import Path

import filelock
import torch
from torch.multiprocessing.spawn import ProcessException, start_processes

from sifivits.data_utils.filelists.sources import check_sources
from sifivits.training import loop
from sifivits.training.device import count_processes, set_device
from sifivits.training.distributed import DistContext, LaunchEnv, init_distributed, read_launch_env
from sifivits.training.run_config import LaunchConfig, check_run_folder, has_checkpoints
from sifivits.training.setup import RunSetup, set_up_run
from sifivits.utils import fallback
from sifivits.utils.errors import UserError, wrap_system_errors
from sifivits.utils.extras import import_optional, import_pyworld
from sifivits.utils.files import wrap_write_errors
from sifivits.utils.signals import (
    STOP_SIGNALS,
    block_stop_signals,
    catch_stop_signals,
    describe_signal,
)
from sifivits.utils.terminal import collect_log, log_to_file, log_to_terminal, package_log

log = logging.getLogger(__name__)


def train(launch: LaunchConfig) -> None:
    """Train the run, from its newest checkpoints if it has any."""
    config = launch.config
    check_sources(config.data)
    check_run_folder(launch.folder)
    # A missing extra fails now, and not after a long preparation.
    if config.run.wandb_project:
        import_optional("wandb", "wandb")
    if config.shifted_targets.share:
        import_pyworld()
    env = read_launch_env(launch.folder, config.train.processes)
    if env and config.train.processes not in ("auto", env.size):
        raise UserError(
            f"train.processes is {config.train.processes}, but the launcher started {env.size}. "
            "Set it to auto."
        )
    if env and env.size > 1:
        _train_under_launcher(launch, env)
        return
    processes = count_processes(config.train)  # before the preparation, as it checks the GPUs
    if env:
        processes = 1  # the launcher has chosen that
    with _open_run(launch, processes) as setup:
        if setup is None:
            return
        if processes == 1:
            loop.run(setup, DistContext(set_device(config.train, env.local_rank if env else 0)))
        else:
            _spawn(setup, processes)


@contextmanager
def _open_run(launch: LaunchConfig, ranks: int) -> Iterator[RunSetup | None]:
    """Lock the run folder for this launch, open its log, and set up the run."""
    folder = launch.folder
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout as error:
        raise UserError(
            f"{folder} is being trained by another process. "
            "Stop that process, or name another run with -m."
        ) from error
    except OSError as error:
        raise UserError(f"{folder}: {error.strerror}. Set run.root to another folder.") from error
    with ExitStack() as stack:
        stack.callback(lock.release)
        # A stored run's log grows only if this launch will train.
        if not (is_stored := has_checkpoints(folder)):
            stack.enter_context(log_to_file(folder / "train.log"))
        with collect_log() as records:
            for note in launch.notes:
                log.info("%s", note)
            setup = set_up_run(launch, ranks)
        if is_stored and setup is not None:
            stack.enter_context(log_to_file(folder / "train.log", records))
        yield setup


def _spawn(setup: RunSetup, processes: int) -> None:
    threads = max(1, torch.get_num_threads() // processes)
    # Ranks rendezvous through a file, so no port is fixed and runs cannot collide.
    # On Windows, a killed rank may still hold that file, which must not hide the real error.
    folder = tempfile.TemporaryDirectory(prefix="sifivits-", ignore_cleanup_errors=True)
    with folder as scratch, catch_stop_signals() as stop:
        with block_stop_signals():
            errors = multiprocessing.get_context("spawn").SimpleQueue()
            arguments = (setup, processes, threads, Path(scratch) / "rendezvous", errors)
            ranks = start_processes(_spawned_rank, arguments, processes, join=False)
        is_passed_on = False
        try:
            while not ranks.join(timeout=0.2):
                # Windows sends Ctrl-C to every rank, and its `terminate` would not let them save.
                if stop.is_set() and not is_passed_on and sys.platform != "win32":
                    is_passed_on = True
                    # Rank 0 passes the stop on to the other ranks, and they save together.
                    ranks.processes[0].terminate()
        except ProcessException as error:
            if stop.is_set() and ranks.processes[0].exitcode in [-sig for sig in STOP_SIGNALS]:
                raise KeyboardInterrupt from None  # it was not training yet
            if not errors.empty():
                raise UserError(errors.get()) from None
            # When one rank dies, the other ranks fail too, and may be reported first.
            for rank, process in enumerate(ranks.processes):
                if (status := process.exitcode or 0) < 0 and -status not in STOP_SIGNALS:
                    raise UserError(f"Rank {rank} {describe_signal(-status)}") from error
            raise
        finally:
            for process in ranks.processes:
                process.kill()


def _spawned_rank(
    rank: int, setup: RunSetup, size: int, threads: int, file: Path, errors: "SimpleQueue[str]"
) -> None:
    torch.set_num_threads(threads)
    with ExitStack() as stack:
        if rank == 0:
            log_to_terminal()
            stack.enter_context(log_to_file(setup.folder / "train.log"))
        env = LaunchEnv(rank, size, local_rank=rank, rendezvous_file=file)
        dist = stack.enter_context(init_distributed(setup.config.train, env))
        try:
            with wrap_system_errors():
                loop.run(setup, dist)
        except UserError as error:
            errors.put(str(error))
            raise SystemExit(2) from error


def _train_under_launcher(launch: LaunchConfig, env: LaunchEnv) -> None:
    with wrap_write_errors(launch.folder):
        launch.folder.mkdir(parents=True, exist_ok=True)
    if env.rank == 0:
        log.info("Waiting for all %d processes that the launcher started.", env.size)
    with init_distributed(launch.config.train, env) as dist, ExitStack() as stack:
        setup: RunSetup | UserError | None = None
        if dist.is_main:
            try:
                with wrap_system_errors():
                    setup = stack.enter_context(_open_run(launch, env.size))
            except UserError as error:
                setup = UserError(str(error))  # a subclass may not survive pickling
        else:
            package_log.setLevel(logging.ERROR)
            # A compiler may be missing on this machine only, so fallback warnings stay visible.
            fallback.log.setLevel(logging.WARNING)
        if isinstance(setup := dist.broadcast(setup), UserError):
            raise setup
        if setup is not None:
            _check_shared_files(setup, dist)
            loop.run(setup, dist)


def _check_shared_files(setup: RunSetup, dist: DistContext) -> None:
    """Check that every rank can see the corpus cache and the run folder that rank 0 prepared."""
    needed = {
        "run.root": setup.folder / "config.yaml",
        "data.cache_dir": setup.train.clips[0].entry,
    }
    missing = dist.gather([key for key, path in needed.items() if not path.exists()])
    for rank, keys in enumerate(missing):
        if keys:
            raise UserError(
                f"Rank {rank} cannot see what rank 0 wrote to {' and '.join(keys)}. "
                "Use a folder that all machines share."
            )
