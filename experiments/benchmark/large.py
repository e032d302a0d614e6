"""`make benchmark-large`: peak memory of BERT-large at DocBERT's length and batch size, with gradient checkpointing."""

import argparse

from minibert import Classifier

from ..runner.arguments import parse_with_output
from ..runner.records import save_measurement
from ..runner.samples import whole_split
from .processes import peak_resident_gb

STEPS = 2
BATCH_SIZE = 16
MAX_LENGTH = 512


def main() -> None:
    args = parse_with_output(argparse.ArgumentParser(description=__doc__), None, "runs/benchmark")
    reviews = whole_split("imdb", "train")
    long_reviews = reviews.pick(row for row, text in enumerate(reviews.texts) if len(text.split()) > MAX_LENGTH)
    texts, labels = long_reviews.evenly(STEPS * BATCH_SIZE)
    classifier = Classifier(
        "bert-large-uncased",
        epochs=1,
        max_length=MAX_LENGTH,
        batch_size=BATCH_SIZE,
        dev_share=0,
        gradient_checkpointing=True,
        device="cpu",
    )
    classifier.fit(texts, labels)
    print(classifier.predict_proba(texts[:2]))
    tokens = classifier.history_[0]["tokens"]
    print(save_measurement(args.out / "large.json", steps=STEPS, tokens=tokens, peak_gb=peak_resident_gb()))


if __name__ == "__main__":
    main()
