"""The check of two GPUs. torchrun starts this same file in each of the two processes."""

import os
import pickle
import signal
import sys
import threading
import time
import warnings
from pathlib import Path

import torch

from minibert import MinibertWarning

from ..runner.records import Record
from ..runner.samples import Split
from . import made_up
from .route import BATCH_SIZE, Route, require


def two_processes(route: Route) -> str:
    from torch.distributed.run import main as torchrun

    expected = _train(route.reference)
    launch = ["--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2", "-m", __name__]
    route_file = route.scratch / "route.pickle"
    route_file.write_bytes(pickle.dumps(route))
    torchrun([*launch, str(route_file), str(os.getpid())])
    first, second = (torch.load(route.scratch / f"process-{rank}.pt") for rank in range(2))
    require(route.device == "cpu" or first["device"] != second["device"], f"both ran on {first['device']}")
    require(torch.equal(first["values"]["updates"], second["values"]["updates"]), "they end with different weights")
    route.compare(second["values"], expected["values"], "one process's on the CPU")
    return route.compare(first["values"], expected["values"], "one process's on the CPU")


def _train(route: Route) -> Record:
    """Dev is scored by the processes together, and test by each alone."""
    seen = route.updates * BATCH_SIZE
    texts, labels = route.rows(made_up.lengths("short", seen) + [20] * 50)
    dev = Split(texts, labels).pick(range(seen, seen + 25))
    test = Split(texts, labels).pick(range(seen + 25, seen + 50))
    with warnings.catch_warnings():
        warnings.simplefilter("error", MinibertWarning)
        warnings.filterwarnings("ignore", "the model (never|always) predicts")  # It has had too few updates.
        trained = route.having(dropout=0.0).fit(route.updates, dev=dev, test=test)
        require(trained.test_scores_["accuracy"] == trained.score(*test), "the test split was not scored as a whole")
        probabilities = torch.from_numpy(trained.predict_proba(test.texts))
        values = {"updates": route.change(trained), "predict_proba": probabilities}
    return {"values": values, "device": str(next(trained.network.parameters()).device)}


def _end_with(parent: int) -> None:
    """torchrun gives each process a group of its own, which the kill at a time limit does not reach."""
    while os.getppid() == parent:
        time.sleep(0.5)
    signal.raise_signal(signal.SIGKILL)


if __name__ == "__main__":
    pickled_route, parent_id = sys.argv[1:]
    threading.Thread(target=_end_with, args=[int(parent_id)], daemon=True).start()
    route = pickle.loads(Path(pickled_route).read_bytes())
    torch.save(_train(route), route.scratch / f"process-{os.environ['RANK']}.pt")
