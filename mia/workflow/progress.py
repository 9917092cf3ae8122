"""The progress bar of training, computed from the file names of the stored shards."""

import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

from tqdm import tqdm

from mia.banks.store import find_missing_ranges, list_shards
from mia.workflow.costs import sum_seconds
from mia.workflow.plan import STORE, Plan, ShardSpec

POLL_SECONDS = 1
CLUSTER_POLL_SECONDS = 15
# The interval between updates where stderr is not a terminal.
LOG_SECONDS = 30
BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {elapsed} elapsed, {remaining} left"


class ProgressMonitor(threading.Thread):
    """Shows progress in estimated seconds, since the models of two banks differ in cost."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        super().__init__(daemon=True)
        self._plans, self._stop_requested = list(plans), threading.Event()

    def run(self) -> None:
        if not (pending := self._list_pending_shards()):
            return
        model_count = sum(sum(plan.banks.values()) for plan in self._plans)
        interval = CLUSTER_POLL_SECONDS if self._plans[0].is_cluster_run else POLL_SECONDS
        total_seconds = sum_seconds(pending)
        # The default lock is a multiprocessing one, which starts a tracker process.
        tqdm.set_lock(threading.RLock())
        with tqdm(
            total=total_seconds,
            desc="Training",
            bar_format=BAR_FORMAT,
            mininterval=0 if sys.stderr.isatty() else LOG_SECONDS,
            maxinterval=LOG_SECONDS,
            miniters=0,
            smoothing=0,
        ) as bar:
            while pending and not self._stop_requested.is_set():
                self._stop_requested.wait(interval)
                pending = self._list_pending_shards()
                stored_count = model_count - sum(shard.stop - shard.start for shard in pending)
                bar.set_description_str(f"{stored_count:,} of {model_count:,} models", False)
                bar.n = total_seconds - sum_seconds(pending)
                bar.update(0)

    def stop_polling(self) -> None:
        self._stop_requested.set()
        self.join()

    def _list_pending_shards(self) -> list[ShardSpec]:
        pending = []
        for index, plan in enumerate(self._plans):
            if not plan.has_data:
                # The bank directories are only known once the rule `plan` has run.
                with suppress(FileNotFoundError):
                    completed_plan = Plan.read(plan.directory / "plan.json")
                    plan = self._plans[index] = completed_plan.model_copy(
                        update={"jobs": plan.jobs}
                    )
            stored = [list_shards(STORE.get_directory(key)) for key in plan.banks]
            shards = (shard for job in plan.jobs.values() for shard in job.shards)
            pending += [
                s for s in shards if find_missing_ranges(stored[s.bank_index], s.start, s.stop)
            ]
        return pending
