"""Plants each fault in a copy of the package, and reports what prediction, training and parity make of it.

    python tests/fast/planting.py FOLDER

FOLDER holds a classifier and a tagger, and gets `results.json`. Importing PyTorch and transformers takes most of the
time, so this process does that once, and each copy is imported in a fork of it.
"""

import json
import multiprocessing
import os
import shutil
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import torch.nn.functional as F

ROOT = Path(__file__).parents[2]
TEXTS = ["the dog barked at a cat", "paris", "bread and butter", "a letter from london"]


class Fault(NamedTuple):
    file: str  # in model/
    old: str
    new: str
    first_value: str | None  # that parity finds to differ; None if the fault is an error
    job: str = "classifier"


FAULTS = {
    "scaling": Fault("attention.py", " / math.sqrt(query.shape[-1])", "", "layers.0.scores"),
    "causal": Fault("attention.py", "scores.softmax(dim=-1)", "scores.softmax(dim=-1).tril()", "layers.0.weights"),
    "unwritten": Fault("attention.py", "    outputs = []\n", "    raise NotImplementedError\n", None),
    "mixing": Fault("attention.py", "self.output(heads.flatten(1))", "heads.flatten(1)", "layers.0.attention_output"),
    "batch": Fault("batch.py", "- offsets[owners]).long()", "- offsets[owners]).long() // 2", "embeddings.position"),
    "config": Fault("config.py", '"gelu": nn.GELU,', '"gelu": nn.SiLU,', "layers.0.activations"),
    "embeddings": Fault("encoder.py", " + self.position(batch.positions)", "", "embeddings.output"),
    "feed-forward": Fault("encoder.py", "(self.expand(x))", "(self.expand(x) / 2)", "layers.0.activations"),
    "layer": Fault("encoder.py", "x + self.dropout(attended)", "self.dropout(attended)", "layers.0.after_attention"),
    "encoder": Fault("encoder.py", "x = layer(x, batch)", "x = x + layer(x, batch)", "layers.1.query"),
    "pooling": Fault("heads.py", "batch.first_rows if", "batch.last_rows if", "pooling.cls"),
    "pooler": Fault("heads.py", "return self.activation(self.dense(x))", "return self.dense(x)", "class_logits"),
    "classifier": Fault("heads.py", "x = self.pooler(pool(", "x = -self.pooler(pool(", "class_logits"),
    "tagger": Fault("heads.py", "= self.encoder(batch, rows)", "= -self.encoder(batch, rows)", "tag_logits", "tagger"),
    "mlm": Fault("heads.py", "word_embeddings, self.bias)", "word_embeddings)", "mlm_logits", "bert"),
    "nsp": Fault("heads.py", "self.nsp(self.pooler(first))", "self.nsp(first)", "nsp_logits", "bert"),
}
JOBS = ("classifier", "tagger", "bert")


def predict(job, model):
    import minibert

    if job == "classifier":
        return minibert.Classifier.load(model, device="cpu", precision="fp32").predict_proba(TEXTS).ravel().tolist()
    if job == "tagger":
        [scores] = minibert.Tagger.load(model, device="cpu", precision="fp32").predict_proba([TEXTS[0].split()])
        return scores.ravel().tolist()
    bert = minibert.Bert.load(model, device="cpu")
    return [bert.fill_mask("a [MASK] dog")[0][0].probability, bert.next_sentence(*TEXTS[:2])]


def train(job, model):
    """The losses of two updates, with no dropout."""
    import minibert

    options = {"epochs": 2, "lr": 1e-3, "dropout": 0.0, "dev_share": 0, "device": "cpu", "precision": "fp32"}
    options["warm_start"] = False  # Under a kept head, so few rows would not train the whole model.
    if job == "classifier":
        fitted = minibert.Classifier(model, quiet=True, **options).fit(TEXTS, ["animal", "city", "food", "city"])
        return [epoch["loss"] for epoch in fitted.history_]
    if job == "tagger":
        words = [text.split() for text in TEXTS]
        tags = [["B-city" if word in ("paris", "london") else "O" for word in each] for each in words]
        return [epoch["loss"] for epoch in minibert.Tagger(model, quiet=True, **options).fit(words, tags).history_]

    def loss(network, batch):
        rows = batch.last_rows - 1
        mlm_logits, nsp_logits = network.eval()(batch, rows)
        return F.cross_entropy(mlm_logits, batch.ids[rows]) + nsp_logits[:, 0].mean()

    bert = minibert.Bert.load(model, device="cpu")
    steps = minibert.train_steps(bert.network, loss, [bert.batch(TEXTS)] * 2, device="cpu", precision="fp32")
    return [float(step.loss) for step in steps]


def parity(_job, model):
    from tests.reference.comparison import compare

    return next((difference.name for difference in compare(model) if not difference.is_rounding), None)


def observe(copy, job, model):
    """Runs in a process that has not imported minibert yet."""
    sys.path[:0] = [str(copy), str(ROOT)]
    import minibert

    assert Path(minibert.__file__).is_relative_to(copy)

    def outcome(use):
        try:
            return use(job, model)
        except NotImplementedError:
            return "NotImplementedError"

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = {use.__name__: outcome(use) for use in (predict, train, parity)}
        os.environ["MINIBERT_PLAIN"] = "1"
        found |= {f"plain {use.__name__}": outcome(use) for use in (predict, train)}
    return found | {"warnings": sum("explicit" in str(warning.message) for warning in caught)}


def main(folder):
    import torch._dynamo  # noqa: F401
    import transformers

    transformers.logging.set_verbosity_error()
    _ = transformers.BertForPreTraining, transformers.BertTokenizer  # They are imported on first use.
    copy = folder / "copy"
    shutil.copytree(ROOT / "minibert", copy / "minibert")
    if (ROOT / "weights").is_dir():
        (copy / "weights").symlink_to(ROOT / "weights")

    def run(job):
        shutil.rmtree(copy / "minibert/model/__pycache__", ignore_errors=True)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return pool.apply(observe, (copy, job, "bert-tiny" if job == "bert" else str(folder / job)))

    results = {f"sound {job}": run(job) for job in JOBS}
    for name, fault in FAULTS.items():
        path = copy / "minibert/model" / fault.file
        source = path.read_text(encoding="utf-8")
        assert source.count(fault.old) == 1, name
        path.write_text(source.replace(fault.old, fault.new), encoding="utf-8")
        results[name] = run(fault.job)
        path.write_text(source, encoding="utf-8")
    (folder / "results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
