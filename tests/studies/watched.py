"""bench.py, which notes the rank of each job in the folder JOBS, and sends itself SENT after its second job."""

import os
import signal
import sys
from pathlib import Path

from asr_sr_bench.callbacks.store_jobs import StoreJobs
from asr_sr_bench.commands.main import bench


def main(jobs, sent):
    store = StoreJobs.on_test_batch_end
    done = []

    def watched(self, trainer, module, outputs, *rest):
        store(self, trainer, module, outputs, *rest)
        if not outputs["output"].tables:  # it found all its answers in the store
            return
        done.append(Path(jobs, f"{trainer.global_rank}-{os.getpid()}-{len(done)}"))
        done[-1].touch()
        if sent and len(done) == 2:
            if sent == "SIGKILL":  # otherwise it may cost the last few seconds' jobs
                self.flush()
            signal.raise_signal(signal.Signals[sent])

    StoreJobs.on_test_batch_end = watched
    sys.exit(bench())


if __name__ == "__main__":
    main(os.environ["JOBS"], os.environ["SENT"])
