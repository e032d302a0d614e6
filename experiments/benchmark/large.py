"""`make benchmark-large`: peak memory of BERT-large at DocBERT's length and batch size, with gradient checkpointing."""

from minibert import Classifier, load_dataset

from .measure import output_folder, save
from .memory import peak_resident_gb

STEPS, BATCH_SIZE = 2, 16


def main() -> None:
    out = output_folder(__doc__)
    long = [row for row in zip(*load_dataset("imdb").train, strict=True) if len(row[0].split()) > 512]
    texts, labels = zip(*long[:: len(long) // (STEPS * BATCH_SIZE)][: STEPS * BATCH_SIZE], strict=True)
    classifier = Classifier(
        "bert-large-uncased",
        epochs=1,
        max_length=512,
        batch_size=BATCH_SIZE,
        dev_share=0,
        gradient_checkpointing=True,
        device="cpu",
    )
    print(classifier.fit(texts, labels).predict_proba(texts[:2]))
    print(save(out / "large.json", steps=STEPS, tokens=classifier.history_[0]["tokens"], peak_gb=peak_resident_gb()))


if __name__ == "__main__":
    main()
