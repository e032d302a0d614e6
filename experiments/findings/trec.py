"""The fine-tuned model that two findings study: BERT, taught to sort TREC's questions into six classes."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from minibert import Classifier, MinibertError

from ..runner.records import Record, digest, read_json
from ..runner.samples import Split, whole_split


def questions(split: str, args: Namespace) -> Split:
    """All of a split; or for a trial, a random sample in which no label is missing."""
    whole = whole_split("trec", split)
    one_of_each = map(whole.labels.index, whole.label_set())
    rows = {*whole.random_rows(args.sentences), *one_of_each}
    return whole.pick(sorted(rows))


def accuracy(classifier: Classifier, rows: Split) -> float:
    """`classifier.score` would advise more training, for a model that a study has damaged on purpose."""
    return float(np.mean(np.equal(classifier.predict(rows.texts), rows.labels)))


def fine_tuned(args: Namespace) -> tuple[Classifier, Record]:
    """The model in --fine-tuned, or else --model after fine-tuning with the defaults; and how it was made."""
    folder = args.fine_tuned or fine_tune(args)
    classifier = Classifier.load(folder, device="cpu", precision="fp32", quiet=True)
    remedy = "leave out --fine-tuned, or give it the folder of `minibert train trec`"
    if not classifier.recipe_ or not set(classifier.classes_) <= whole_split("trec", "train").label_set():
        raise MinibertError(f"minibert did not fine-tune {folder} on TREC: {remedy}")

    run = read_json(folder / "config.json")["minibert"]["training"]["run"]
    if Path(args.model).name not in run["model"]:
        raise MinibertError(f"{folder} was fine-tuned from {run['model']}: give that as --model")
    return classifier, {"model": run["model"], "recipe": classifier.recipe_ | {"seed": run["seed"]}}


def fine_tune(args: Namespace) -> Path:
    """A run that has ended is not repeated, so the second finding gets the first one's model."""
    folder = args.out / "trec" / digest([args.model, args.sentences])
    classifier = Classifier(args.model, device="cpu")
    classifier.fit(*questions("train", args), dev=questions("dev", args), out=folder, resume=True)
    return folder
