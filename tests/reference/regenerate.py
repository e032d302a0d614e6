"""Write the reference values, using transformers and nothing of minibert but its list of checkpoints.

python -m tests.reference.regenerate [MODEL ...]
"""

import sys

import torch
import transformers
from safetensors.torch import save_file

from minibert.checkpoint.hub import SHORT_NAMES
from tests.reference import cases


def load(kind, name, **options):
    repository, revision = SHORT_NAMES[name]
    return kind.from_pretrained(repository, revision=revision, **options)


def encode(name, rows):
    tokenizer = load(transformers.BertTokenizer, name, do_lower_case=name != "bert-base-cased")
    each = [tokenizer(*filter(None, row), truncation=True, max_length=512) for row in rows]
    return tokenizer.pad(each, return_tensors="pt")


def load_classifier(name):
    model = load(transformers.BertForSequenceClassification, name, num_labels=3).eval()  # eval: no dropout
    model.classifier.weight.data, model.classifier.bias.data = cases.head(model.config.hidden_size)
    return model


@torch.no_grad()
def mlm_logits(model, name, case):
    batch = encode(name, cases.CASES[case])
    return cases.sample(model(**batch).prediction_logits[batch.attention_mask.bool()])


@torch.no_grad()
def forward_values(name):
    exact = load(transformers.BertForPreTraining, name, attn_implementation="eager")
    half, classifier = load(transformers.BertForPreTraining, name, dtype=torch.bfloat16), load_classifier(name)
    values = {}
    for case, rows in cases.CASES.items():
        batch = encode(name, rows)
        real, output = batch.attention_mask.bool(), exact(**batch, output_hidden_states=True)
        found = {
            "ids": batch.input_ids[real].int(),
            "segments": batch.token_type_ids[real].to(torch.int8),
            "hidden": cases.sample(torch.stack(output.hidden_states)[:, real]),
            "mlm": cases.sample(output.prediction_logits[real]),
            "mlm_bf16": mlm_logits(half, name, case),
            "nsp": output.seq_relationship_logits,
            "classifier": classifier(**batch).logits,
        }
        values |= {f"{case}.{key}": value for key, value in found.items()}
    return values


def training_values(name):
    model, batch = load_classifier(name), encode(name, cases.CASES["mixed"])
    weights, used = dict(model.named_parameters()), batch.input_ids[batch.attention_mask.bool()].unique()
    groups = [{"params": [], "weight_decay": 0.01}, {"params": [], "weight_decay": 0.0}]
    for key, weight in weights.items():
        groups["bias" in key or "LayerNorm" in key]["params"].append(weight)
    optimizer, values = torch.optim.AdamW(groups, betas=(0.9, 0.999), eps=1e-6), {}
    for share in (1.0, 0.8, 0.6, 0.4, 0.2):
        model(**batch, labels=torch.tensor(cases.TARGETS)).loss.backward()
        values.setdefault("gradients", cases.sample_weights({k: w.grad for k, w in weights.items()}, used))
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for group in optimizer.param_groups:
            group["lr"] = cases.LR * share
        optimizer.step()
        optimizer.zero_grad()
    return values | {"trained": cases.sample_weights(weights, used).detach()}


if __name__ == "__main__":
    for name in sys.argv[1:] or cases.MODELS:
        values = forward_values(name) | (training_values(name) if name in cases.TRAINED_MODELS else {})
        save_file(values, cases.path(name), {"transformers": transformers.__version__})
        print(cases.path(name))
