"""Compare a checkpoint in minibert with the same one in transformers, value by value, under the names of a trace.

    for difference in compare("bert-tiny"):
        print(difference)

`first_difference` takes any two sets of named tensors, so it can check other code against `reference_values` too.
"""

import functools
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import transformers

from minibert.checkpoint.hub import SHORT_NAMES, WEIGHTS
from minibert.checkpoint.reading import Checkpoint
from minibert.inference import predicting
from minibert.model import Batch, ClassifierModel, PretrainingModel, TaggerModel, pool
from minibert.model.heads import POOLINGS
from minibert.runtime import Runtime
from minibert.study.taps import tapped
from minibert.text.inputs import InputFormat, Inputs
from tests.reference import cases

TOLERANCE = 3e-5  # of a value's norm
SHORT = [*cases.CASES["single"], *cases.CASES["pair"], ("Yes.", None)]
BATCHES = {"short texts": SHORT, "a long text": cases.CASES["longest"]}
POOLED_ROWS = {
    "cls": lambda x: x[0],
    "sep": lambda x: x[-1],
    "mean": lambda x: x.mean(dim=0),
    "max": lambda x: x.amax(dim=0),
}


class Difference(NamedTuple):
    """How far a value is from the reference, as a share of the reference's norm."""

    name: str
    error: float
    where: str = ""

    @property
    def is_rounding(self):
        return self.error <= TOLERANCE

    def __str__(self):
        if self.is_rounding:
            return f"{self.where}: every value is within {self.error:.1e}"
        return f"{self.where}: the first value that differs is {self.name}, by {self.error:.1e} of its norm"


def first_difference(ours, reference, where=""):
    """The first of our values that differs by more than rounding; or if none does, the one that differs most.

    Both map a name to a list with a tensor for each sequence. The reference's order counts.
    """
    found = [Difference(name, _error(ours[name], reference[name]), where) for name in reference if name in ours]
    wrong = [difference for difference in found if not difference.is_rounding]
    return wrong[0] if wrong else max(found, key=lambda difference: difference.error)


def _error(ours, reference):
    if [each.shape for each in ours] != [each.shape for each in reference]:
        return float("inf")
    ours, reference = (torch.cat([each.flatten() for each in side]) for side in (ours, reference))
    if not reference.is_floating_point():
        return 0.0 if torch.equal(ours, reference) else float("inf")
    return float((ours - reference).norm() / reference.norm().clamp(min=1e-12))


def compare(name):
    """Yields a `Difference` for each batch and each of minibert's paths. `name` is a short name, hub id or folder."""
    checkpoint = Checkpoint(name)  # This comes first, so that an unknown name is refused in minibert's words.
    theirs, tokenizer, heads = load_reference(name)
    ours = _load_ours(checkpoint, heads, theirs.config.num_labels)
    limit = min(512, checkpoint.config.max_positions)
    for title, rows in BATCHES.items():
        if checkpoint.config.segments == 1:
            rows = [(text, None) for text, _ in rows]
        encoded = [tokenizer(*filter(None, row), truncation=True, max_length=limit) for row in rows]
        sequences = [(np.array(each["input_ids"]), np.array(each["token_type_ids"])) for each in encoded]
        reference = reference_values(theirs, heads, sequences)
        batch = Batch.pack([tokenize(checkpoint, row, limit) for row in rows])
        poolings = POOLINGS if rows is SHORT else ()  # Each takes another pass.

        plain = _traced_values(ours, batch, reference) | _outputs(ours, batch, poolings)
        yield first_difference(plain, reference, f"{name}, {title}, plain path")
        with predicting(ours, Runtime.choose("cpu", "fp32")) as fast:
            outputs = _outputs(fast, batch, poolings)
        yield first_difference(outputs, reference, f"{name}, {title}, fast path")


# The side of transformers.


def load_reference(name):
    """The model with the heads that the checkpoint has, its tokenizer, and the names of those heads' logits."""
    source, revision = str(Path(name).expanduser()), None
    if name in SHORT_NAMES and not Path(name, "config.json").exists():
        source, revision = (WEIGHTS / name, None) if (WEIGHTS / name / "config.json").exists() else SHORT_NAMES[name]
    architectures = transformers.BertConfig.from_pretrained(source, revision=revision).architectures or []
    kind, heads = transformers.BertForPreTraining, {"mlm_logits": "cls.predictions.", "nsp_logits": "cls.seq_rel"}
    if "BertForSequenceClassification" in architectures:
        kind, heads = transformers.BertForSequenceClassification, {"class_logits": "classifier."}
    if "BertForTokenClassification" in architectures:
        kind, heads = transformers.BertForTokenClassification, {"tag_logits": "classifier."}

    options = {"revision": revision, "dtype": torch.float32, "attn_implementation": "eager"}
    model, loading = kind.from_pretrained(source, output_loading_info=True, **options)
    missing = loading["missing_keys"]
    present = {head for head, prefix in heads.items() if not any(key.startswith(prefix) for key in missing)}
    if any(key.startswith("bert.pooler.") for key in missing):
        present -= {"nsp_logits", "class_logits"}
    return model.eval(), transformers.BertTokenizer.from_pretrained(source, revision=revision), present


@torch.no_grad()
def reference_values(model, heads, sequences):
    """Each value, in the order in which it is computed, for each (ids, segments). They run singly, with no padding."""
    singles = [_reference_of_one(model, heads, *map(torch.from_numpy, sequence)) for sequence in sequences]
    return {name: [single[name] for single in singles] for name in singles[0]}


def _reference_of_one(model, heads, ids, segments):
    outputs = {}  # of each module
    with ExitStack() as hooks:
        for module in model.bert.modules():
            hooks.enter_context(module.register_forward_hook(lambda module, _, out: outputs.update({module: out})))
        result = model(input_ids=ids[None], token_type_ids=segments[None])

    def by_head(x):  # [1, length, hidden] to [heads, length, head_size]
        return x[0].unflatten(-1, (model.config.num_attention_heads, -1)).transpose(0, 1)

    embeddings = model.bert.embeddings
    values = {
        "ids": ids,
        "segments": segments,
        "embeddings.word": outputs[embeddings.word_embeddings][0],
        "embeddings.position": outputs[embeddings.position_embeddings][0],
        "embeddings.segment": outputs[embeddings.token_type_embeddings][0],
        "embeddings.output": outputs[embeddings][0],
    }
    for index, layer in enumerate(model.bert.encoder.layer):
        attention = layer.attention.self
        query, key, value = (by_head(outputs[part]) for part in (attention.query, attention.key, attention.value))
        joined_heads, weights = outputs[attention]
        in_layer = {
            "query": query,
            "key": key,
            "value": value,
            "scores": query @ key.mT * attention.scaling,  # No module of transformers gives these.
            "weights": weights[0],
            "heads": by_head(joined_heads),
            "attention_output": outputs[layer.attention.output.dense][0],
            "after_attention": outputs[layer.attention.output][0],
            "pre_activations": outputs[layer.intermediate.dense][0],
            "activations": outputs[layer.intermediate][0],
            "feed_forward_output": outputs[layer.output.dense][0],
            "output": outputs[layer.output][0],
        }
        values |= {f"layers.{index}.{kind}": tensor for kind, tensor in in_layer.items()}
    values["encoder.output"] = last = in_layer["output"]
    values |= {f"pooling.{pooling}": take(last) for pooling, take in POOLED_ROWS.items()}
    fields = {"mlm_logits": "prediction_logits", "nsp_logits": "seq_relationship_logits"}
    return values | {head: result[fields.get(head, "logits")][0] for head in sorted(heads)}


# The side of minibert.


def _load_ours(checkpoint, heads, labels):
    build = functools.partial(PretrainingModel, checkpoint.config)
    if "class_logits" in heads:
        build = functools.partial(ClassifierModel, checkpoint.config, labels)
    if "tag_logits" in heads:
        build = functools.partial(TaggerModel, checkpoint.config, labels)
    model, _absent = checkpoint.load(build)
    return model


def tokenize(checkpoint, row, limit):
    """One (text, pair) as our ids and segments."""
    text, pair = row
    form = InputFormat(limit, pairs=pair is not None)
    [tokens] = Inputs([text if pair is None else row], form, checkpoint.tokenizer, []).sequences(0)
    return tokens


@torch.no_grad()
def _traced_values(model, batch, reference):
    values = {"ids": batch.ids.split(batch.lengths), "segments": batch.segments.split(batch.lengths)}

    def keep(name, value):
        kept = value.clone()
        # Inside attention, a value is one sequence's: [heads, length, ...]. The others are the whole batch's.
        values.setdefault(name, []).extend([kept] if kept.dim() == 3 else kept.split(batch.lengths))
        return value

    names = [name for name in reference if name.startswith(("embeddings.", "layers."))]
    with tapped(model.encoder, {name: functools.partial(keep, name) for name in names}, misnamed=set()):
        model.encoder(batch)
    return values


@torch.no_grad()
def _outputs(model, batch, poolings):
    """What the model gives with nothing attached to it."""
    values = {"encoder.output": model.encoder(batch).split(batch.lengths)}
    values |= {f"pooling.{pooling}": list(pool(model.encoder, batch, pooling)) for pooling in poolings}
    if isinstance(model, ClassifierModel):
        return values | {"class_logits": list(model(batch))}
    if isinstance(model, TaggerModel):
        return values | {"tag_logits": model(batch).split(batch.lengths)}
    mlm_logits, nsp_logits = model(batch, torch.arange(len(batch.ids)))
    return values | {"mlm_logits": mlm_logits.split(batch.lengths), "nsp_logits": list(nsp_logits)}
