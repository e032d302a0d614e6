"""Compare a checkpoint in minibert with the same one in transformers, value by value, under the names of a trace.

    for difference in compare("bert-tiny"):
        print(difference)

`first_difference` takes any two sets of named tensors, so it can check other code against `reference_values` too.
"""

import functools
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import NamedTuple

import torch
import transformers

from minibert.checkpoint.families import family_of
from minibert.checkpoint.hub import SHORT_NAMES, WEIGHTS
from minibert.checkpoint.names import stored_names
from minibert.checkpoint.reading import Checkpoint
from minibert.fast.acceleration import accelerated
from minibert.inference import predicting
from minibert.model import Batch, ClassifierModel, PretrainingModel, TaggerModel, pool
from minibert.model.heads import POOLINGS
from minibert.runtime import Runtime
from minibert.study.taps import tapped
from minibert.text.inputs import InputFormat, Inputs
from tests.reference import cases
from tests.reference.layouts import LAYOUTS

TOLERANCE = 3e-5  # of a value's norm
GRADIENT_TOLERANCE = 1e-3  # as for the stored gradients
FP32 = Runtime.choose("cpu", "fp32")
LONGEST = 1000  # tokens, for a model that reads as many
ODD = "Ｆｕｌｌ ﬁne\u00a0cafe\u0301\u200b  İstanbul\tمرحبا 👩\u200d🔬"
SHORT = [*cases.CASES["single"], *cases.CASES["pair"], ("Yes.", None), (ODD, None)]
TRAINED = [cases.LONG[:600], "Yes."]  # The first is longer than ModernBERT's window.
TASKS = {
    "SequenceClassification": "class_logits",
    "TokenClassification": "tag_logits",
    "QuestionAnswering": "span_logits",
}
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
    tolerance: float = TOLERANCE

    @property
    def is_rounding(self):
        return self.error <= self.tolerance

    def __str__(self):
        if self.is_rounding:
            return f"{self.where}: every value is within {self.error:.1e}"
        return f"{self.where}: the first value that differs is {self.name}, by {self.error:.1e} of its norm"


def first_difference(ours, reference, where="", tolerance=TOLERANCE):
    """The first of our values that differs by more than rounding; or if none does, the one that differs most.

    Both map a name to a list with a tensor for each sequence. The reference's order counts.
    """
    shared = [name for name in reference if name in ours]
    found = [Difference(name, _error(ours[name], reference[name]), where, tolerance) for name in shared]
    wrong = [difference for difference in found if not difference.is_rounding]
    return wrong[0] if wrong else max(found, key=lambda difference: difference.error)


def _error(ours, reference):
    if [each.shape for each in ours] != [each.shape for each in reference]:
        return float("inf")
    ours, reference = (torch.cat([each.flatten() for each in side]) for side in (ours, reference))
    if not reference.is_floating_point():
        return 0.0 if torch.equal(ours, reference) else float("inf")
    return float((ours - reference).norm() / reference.norm().clamp(min=1e-12))


def compare(name, gradients=False):
    """Yields a `Difference` for each batch and each of minibert's paths. `name` is a short name, hub id or folder."""
    checkpoint = Checkpoint(name)  # This comes first, so that an unknown name is refused in minibert's words.
    theirs, tokenizer, heads = load_reference(name)
    ours = _load_ours(checkpoint, heads, theirs.config.num_labels)
    limit = min(LONGEST, checkpoint.config.max_positions)
    options = {"truncation": True, "max_length": limit, "return_tensors": "pt"}
    for title, given_rows in BATCHES.items():
        rows = given_rows
        if checkpoint.config.segments == 1 and "token_type_ids" in tokenizer.model_input_names:
            rows = [(text, None) for text, _ in rows]
        sequences = [tokenizer(*filter(None, row), **options) for row in rows]
        reference = reference_values(theirs, heads, sequences)
        batch = Batch.pack([tokenize(checkpoint, row, limit) for row in rows])
        poolings = POOLINGS if given_rows is SHORT else ()  # Each takes another pass.

        plain = _traced_values(ours, batch, reference) | _outputs(ours, batch, poolings)
        yield first_difference(plain, reference, f"{name}, {title}, plain path")
        del plain  # A long text's values take gigabytes.
        with predicting(ours, FP32) as fast:
            outputs = _outputs(fast, batch, poolings)
        yield first_difference(outputs, reference, f"{name}, {title}, fast path")
        del outputs, reference

    if gradients and heads:
        sequences = [tokenizer(text, **options) for text in TRAINED]
        batch = Batch.pack([tokenize(checkpoint, (text, None), limit) for text in TRAINED])
        yield from _compare_gradients(name, checkpoint, ours, theirs, min(heads), batch, sequences)


def _compare_gradients(name, checkpoint, ours, theirs, head, batch, sequences):
    """Of a loss on one head's logits, for every weight that it reaches. Neither model has dropout."""

    def loss(logits):  # logits: [rows, outputs]
        return (logits * torch.arange(logits.numel()).view_as(logits).cos()).sum()

    loss(torch.cat([_logits(theirs(**_inputs(theirs, each)), head).flatten(0, -2) for each in sequences])).backward()
    their_weights = dict(theirs.named_parameters(remove_duplicate=False))
    family, kind = family_of(checkpoint.config), checkpoint.head.kind if checkpoint.head else ""
    for path, tricks in (("plain", nullcontext()), ("fast", accelerated(ours, FP32, training=True))):
        ours.zero_grad()
        with tricks:
            loss(_our_logits(ours, batch)[head]).backward()
        found, reference = {}, {}
        for weight_name, weight in ours.named_parameters():
            if weight.grad is None or not weight.grad.any():  # It belongs to another head.
                continue
            expected = torch.cat([their_weights[stored].grad for stored in stored_names(weight_name, family, kind)])
            # RoBERTa's table of positions has rows for padding first.
            found[weight_name], reference[weight_name] = [weight.grad], [expected[-len(weight) :]]
        assert all(f"encoder.{each}" in found for each, _ in ours.encoder.named_parameters())
        yield first_difference(found, reference, f"{name}, gradients, {path} path", GRADIENT_TOLERANCE)


# The side of transformers.


def load_reference(name):
    """The model with the heads that the checkpoint has, its tokenizer, and the names of those heads' logits."""
    source, revision = str(Path(name).expanduser()), None
    if name in SHORT_NAMES and not Path(name, "config.json").exists():
        source, revision = (WEIGHTS / name, None) if (WEIGHTS / name / "config.json").exists() else SHORT_NAMES[name]
    elif "@" in name and not Path(source).exists():
        source, _, revision = name.partition("@")
        source = SHORT_NAMES[source][0] if source in SHORT_NAMES else source
    config = transformers.AutoConfig.from_pretrained(source, revision=revision)
    kind, heads = "MaskedLM", {"mlm_logits": ("cls.predictions.", "vocab_", "lm_head.", "decoder.")}
    if config.model_type == "bert":
        kind, heads["nsp_logits"] = "PreTraining", ("cls.seq_rel", "bert.pooler.")
    for task, logits in TASKS.items():
        if any(architecture.endswith(task) for architecture in config.architectures or []):
            kind, heads = task, {logits: ("classifier.", "qa_outputs.", "bert.pooler.")}

    options = {"revision": revision, "dtype": torch.float32, "attn_implementation": "eager"}
    auto_class = getattr(transformers, f"AutoModelFor{kind}")
    model, loading = auto_class.from_pretrained(source, output_loading_info=True, **options)
    missing = loading["missing_keys"]
    present = {head for head, prefixes in heads.items() if not any(key.startswith(prefixes) for key in missing)}
    return model.eval(), transformers.AutoTokenizer.from_pretrained(source, revision=revision), present


@torch.no_grad()
def reference_values(model, heads, sequences):
    """Each value, in the order in which it is computed, for each encoded text. They run singly, with no padding."""
    singles = [_reference_of_one(model, heads, _inputs(model, sequence)) for sequence in sequences]
    return {name: [single[name] for single in singles] for name in singles[0]}


def _inputs(model, sequence):
    """A family with no segments takes none, whatever its tokenizer gives."""
    names = ("input_ids", "token_type_ids") if hasattr(model.config, "type_vocab_size") else ("input_ids",)
    return {name: sequence[name] for name in names if name in sequence}


def _reference_of_one(model, heads, inputs):
    encoder, outputs = model.base_model, {}  # of each module
    with ExitStack() as hooks:
        for module in encoder.modules():
            hooks.enter_context(module.register_forward_hook(lambda module, _, out: outputs.update({module: out})))
        result = model(**inputs)

    values = {"ids": inputs["input_ids"][0]}
    if "token_type_ids" in inputs:
        values["segments"] = inputs["token_type_ids"][0]
    embeddings, layers = LAYOUTS[model.config.model_type](encoder, outputs)
    values |= {f"embeddings.{kind}": tensor for kind, tensor in embeddings.items()}
    for index, in_layer in enumerate(layers):
        values |= {f"layers.{index}.{kind}": tensor for kind, tensor in in_layer.items()}
    values["encoder.output"] = last = outputs[encoder].last_hidden_state[0]
    values |= {f"pooling.{pooling}": take(last) for pooling, take in POOLED_ROWS.items()}
    return values | {head: _logits(result, head)[0] for head in sorted(heads)}


def _logits(result, head):
    if head == "span_logits":
        return torch.stack([result.start_logits, result.end_logits], dim=-1)
    fields = {"mlm_logits": "prediction_logits", "nsp_logits": "seq_relationship_logits"}
    return result["logits" if "logits" in result else fields[head]]


# The side of minibert.


def _load_ours(checkpoint, heads, labels):
    config = checkpoint.config
    build = functools.partial(PretrainingModel, config)
    if "class_logits" in heads:
        build = functools.partial(ClassifierModel, config, labels, config.pooling)
    if heads & {"tag_logits", "span_logits"}:
        build = functools.partial(TaggerModel, config, labels)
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
    for head, logits in _our_logits(model, batch).items():
        values[head] = list(logits) if head in ("class_logits", "nsp_logits") else logits.split(batch.lengths)
    return values


def _our_logits(model, batch):
    if isinstance(model, ClassifierModel):
        return {"class_logits": model(batch)}
    if isinstance(model, TaggerModel):
        return dict.fromkeys(("tag_logits", "span_logits"), model(batch))
    mlm_logits, nsp_logits = model(batch, torch.arange(len(batch.ids)))
    return {"mlm_logits": mlm_logits, "nsp_logits": nsp_logits}
