"""What each of two processes does under torchrun. They take seconds to start, so all the tests share one launch.

Each leaves its findings in FOLDER/rank-N.json, as Python exits.
"""

import atexit
import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from unittest import mock

from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

from minibert import QuestionAnswerer, Regressor, Tagger
from minibert.cli.main import main
from minibert.training.processes import Processes
from tests.support import FAST, examples, questions, tagged_examples, tiny

TEXTS, LABELS = examples()
NINE = TEXTS[::11], LABELS[::11]


def fit_nine_rows(out=None):
    """In batches of four, they leave one process without a row in the last step."""
    model = tiny(dropout=0.0, batch_size=4, epochs=2, dev_share=0).fit(*NINE, out=out)
    return model, [model.evaluate(NINE[0][:rows], NINE[1][:rows]) for rows in (5, 1)]


def fit_other_kinds(folder):
    options = FAST | {"epochs": 1, "dropout": 0.0}
    Regressor(**options).fit(TEXTS, list(map(len, TEXTS)), out=folder / "numbers")
    Tagger(**options, max_length=8).fit(*tagged_examples(), out=folder / "tags")
    QuestionAnswerer(**options, max_length=12, dev_share=0.2).fit(*questions(), out=folder / "answers")


def fit_and_watch_the_sums(out, rank):
    sums, wrap = [], Processes.wrap

    def note(group, bucket):
        sums.append((str(bucket.buffer().dtype), bucket.is_last()))
        return allreduce_hook(group, bucket)

    def watched(processes, network):
        wrapped = wrap(processes, network)
        wrapped.register_comm_hook(None, note)
        return wrapped

    with mock.patch.object(Processes, "wrap", watched):
        model = tiny(precision="bf16", accumulate=3, epochs=2).fit(TEXTS, LABELS, test=(TEXTS, LABELS))
    model.save(out)
    scores = model.set_params(precision="fp32").predict_proba(TEXTS[:5]).tolist() if rank == 1 else None
    return {"sums": sums, "scores": scores, "test_rows": model.test_scores_["rows"]}


def fit_until_a_signal(out, rank):
    def on_step(step, _):
        if step == 2 and rank == 1:
            signal.raise_signal(signal.SIGTERM)

    with suppress(KeyboardInterrupt):
        tiny().fit(TEXTS, LABELS, out=out, on_step=on_step)


def gloo_threads():
    return sum("gloo" in path.read_text() for path in Path("/proc/self/task").glob("*/comm"))


if __name__ == "__main__":
    folder, rank, found = Path(sys.argv[1]), int(os.environ["RANK"]), {}

    @atexit.register  # It is registered first, and so runs after minibert's own.
    def write_findings():
        (folder / f"rank-{rank}.json").write_text(json.dumps(found | {"threads_at_exit": gloo_threads()}))

    model, found["nine"] = fit_nine_rows(folder / "nine")  # This model lives until Python exits, as a user's would.
    found["threads"] = gloo_threads()
    fit_other_kinds(folder)
    found |= fit_and_watch_the_sums(folder / "watched", rank)
    fit_until_a_signal(folder / "stopped", rank)
    flags = ["--model", "bert-tiny", "--device", "cpu", "--epochs", "3", "--json"]
    sys.exit(main(["train", str(folder / "rows.csv"), "--out", str(folder / "command"), *flags]))
