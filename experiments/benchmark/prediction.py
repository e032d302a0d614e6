"""The contenders at prediction. Each is timed from strings to scores, and gets batches sorted by length."""

import functools
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from minibert import Classifier

from .workloads import Workload

INPUTS = ["input_ids", "attention_mask", "token_type_ids"]


def export(folder: str) -> None:
    """Write the classifier as ONNX, fused as ONNX Runtime advises, in fp32 and in int8."""
    from onnxruntime.quantization import QuantType, quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model
    from transformers import BertForSequenceClassification

    model = BertForSequenceClassification.from_pretrained(folder, attn_implementation="eager").eval()
    example = {name: torch.ones(2, 8, dtype=torch.long) for name in INPUTS}
    example["attention_mask"][1, 5:] = 0  # or the export would leave the mask out
    plain, fused, int8 = (str(Path(folder, f"{name}.onnx")) for name in ("plain", "fp32", "int8"))
    axes = {name: {0: "batch", 1: "length"} for name in INPUTS}
    torch.onnx.export(model, (), plain, kwargs=example, input_names=INPUTS, dynamic_axes=axes, dynamo=False)
    optimize_model(plain, "bert", model.config.num_attention_heads, model.config.hidden_size).save_model_to_file(fused)
    quantize_dynamic(fused, int8, weight_type=QuantType.QInt8, extra_options={"DefaultTensorType": 1})


def minibert(work: Workload, precision: str) -> float:
    return _time(work, Classifier.load(work.model, device=work.device, precision=precision).predict_proba)


def transformers(work: Workload, dtype: torch.dtype) -> float:
    from transformers import BertForSequenceClassification

    model = BertForSequenceClassification.from_pretrained(work.model, dtype=dtype).eval()
    with torch.inference_mode():
        return _time_peer(
            work, lambda batch: model(**{k: torch.from_numpy(v) for k, v in batch.items()}).logits.float()
        )


def onnx_runtime(work: Workload, precision: str) -> float:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(Path(work.model, f"{precision}.onnx"), options)
    return _time_peer(work, lambda batch: session.run(None, batch)[0])


def openvino(work: Workload) -> float:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or importing it reports usage to Intel
    import openvino

    model = openvino.Core().compile_model(Path(work.model, "plain.onnx"), "CPU")  # picks bf16 where the CPU has it
    return _time_peer(work, lambda batch: model(batch)[0])


def _time_peer(work: Workload, run: Callable[[dict[str, np.ndarray]], Any]) -> float:
    from transformers import BertTokenizer

    tokenizer = BertTokenizer.from_pretrained(work.model)

    def predict(texts: list[str]) -> None:
        encoded = sorted(tokenizer(texts, truncation=True, max_length=work.max_length).input_ids, key=len)
        for start in range(0, len(encoded), work.batch_size):
            batch = dict(tokenizer.pad({"input_ids": encoded[start : start + work.batch_size]}, return_tensors="np"))
            run({**batch, "token_type_ids": np.zeros_like(batch["input_ids"])})

    return _time(work, predict)


def _time(work: Workload, predict: Callable[[list[str]], object]) -> float:
    from tokenizers import BertWordPieceTokenizer

    encoded = BertWordPieceTokenizer(str(Path(work.model, "vocab.txt"))).encode_batch(work.texts)
    predict(work.texts[: work.warm_up])
    start = time.perf_counter()
    predict(work.texts)
    return sum(min(len(text.ids), work.max_length) for text in encoded) / (time.perf_counter() - start)


CONTENDERS: dict[str, Callable[[Workload], float]] = {
    "minibert": functools.partial(minibert, precision="auto"),
    "minibert int8": functools.partial(minibert, precision="int8"),
    "minibert fp32": functools.partial(minibert, precision="fp32"),
    "transformers bf16": functools.partial(transformers, dtype=torch.bfloat16),
    "transformers fp32": functools.partial(transformers, dtype=torch.float32),
    "ONNX Runtime fp32": functools.partial(onnx_runtime, precision="fp32"),
    "ONNX Runtime int8": functools.partial(onnx_runtime, precision="int8"),
    "OpenVINO": openvino,
}
