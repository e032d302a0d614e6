"""The other runtimes, from strings to scores. As a command, it answers one text: RUNTIME FOLDER TEXT.

Each imports only what it needs, so that its cold start and its memory are its own.
"""

import functools
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from tokenizers import BertWordPieceTokenizer, Tokenizer

MAX_LENGTH = 512
INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
Run = Callable[[dict[str, np.ndarray]], np.ndarray]  # a padded batch to logits


def tokenizer_of(folder: str) -> BertWordPieceTokenizer | Tokenizer:
    settings = json.loads(Path(folder, "tokenizer_config.json").read_text(encoding="utf-8"))
    if Path(folder, "vocab.txt").exists():
        tokenizer = BertWordPieceTokenizer(str(Path(folder, "vocab.txt")), lowercase=settings["do_lower_case"])
    else:
        tokenizer = Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
    tokenizer.enable_truncation(settings.get("model_max_length", 512))
    return tokenizer


def export(folder: str) -> None:
    """Write the classifier as ONNX: as it is, and fused as ONNX Runtime advises, in fp32 and in int8."""
    import torch
    from onnxruntime.quantization import QuantType, quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model
    from transformers import BertForSequenceClassification

    model = BertForSequenceClassification.from_pretrained(folder, attn_implementation="eager").eval()
    example = {name: torch.ones(2, 8, dtype=torch.long) for name in INPUTS}
    example["attention_mask"][1, 5:] = 0  # With no padding, the export would leave the mask out.
    plain, fused, int8 = (str(Path(folder, f"{name}.onnx")) for name in ("plain", "fp32", "int8"))
    axes = {name: {0: "batch", 1: "length"} for name in INPUTS}
    torch.onnx.export(model, (), plain, kwargs=example, input_names=INPUTS, dynamic_axes=axes, dynamo=False)
    optimize_model(plain, "bert", model.config.num_attention_heads, model.config.hidden_size).save_model_to_file(fused)
    quantize_dynamic(fused, int8, weight_type=QuantType.QInt8, extra_options={"DefaultTensorType": 1})


def threads() -> int:
    """As many as PyTorch is given. 0 is one for each core."""
    return int(os.environ.get("OMP_NUM_THREADS", 0))


def transformers(folder: str) -> Run:
    import torch
    from transformers import AutoModelForSequenceClassification

    dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    model = AutoModelForSequenceClassification.from_pretrained(folder, dtype=dtype).eval()
    names = INPUTS if hasattr(model.config, "type_vocab_size") else INPUTS[:2]

    @torch.inference_mode()
    def run(batch: dict[str, np.ndarray]) -> np.ndarray:
        return model(**{name: torch.from_numpy(batch[name]) for name in names}).logits.float().numpy()

    return run


def onnx_runtime(folder: str, precision: str) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads()
    session = onnxruntime.InferenceSession(Path(folder, f"{precision}.onnx"), options)
    return lambda batch: session.run(None, batch)[0]


def openvino(folder: str) -> Run:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Otherwise the import reports usage to Intel.
    import openvino

    config = {"INFERENCE_NUM_THREADS": threads()}
    model = openvino.Core().compile_model(Path(folder, "plain.onnx"), "CPU", config)  # in bf16 where the CPU has it
    return lambda batch: model(batch)[0]


RUNTIMES: dict[str, Callable[[str], Run]] = {
    "transformers": transformers,
    "OpenVINO": openvino,
    "ONNX Runtime": functools.partial(onnx_runtime, precision="fp32"),
    "ONNX Runtime int8": functools.partial(onnx_runtime, precision="int8"),
}


def predictor(runtime: str, folder: str, batch_size: int) -> Callable[[list[str]], np.ndarray]:
    """A function from texts to scores. It batches texts of like length, as a careful user would."""
    tokenizer = tokenizer_of(folder)
    run = RUNTIMES[runtime](folder)

    def predict(texts: list[str]) -> np.ndarray:  # [texts, labels]
        encoded = [text.ids for text in tokenizer.encode_batch(texts)]
        order = np.argsort([len(ids) for ids in encoded])
        logits = []
        for start in range(0, len(order), batch_size):
            batch = [encoded[row] for row in order[start : start + batch_size]]
            logits.append(run(_padded(batch)))
        in_given_order = np.concatenate(logits)[np.argsort(order)]
        odds = np.exp(in_given_order)
        return odds / odds.sum(axis=1, keepdims=True)

    return predict


def _padded(batch: list[list[int]]) -> dict[str, np.ndarray]:
    longest = max(map(len, batch))
    ids = np.array([text + [0] * (longest - len(text)) for text in batch])  # [texts, longest]
    is_token = np.arange(longest) < np.array([[len(text)] for text in batch])
    return {"input_ids": ids, "attention_mask": is_token.astype(ids.dtype), "token_type_ids": np.zeros_like(ids)}


if __name__ == "__main__":
    runtime_name, model_folder, *given_texts = sys.argv[1:]
    print(predictor(runtime_name, model_folder, batch_size=1)(given_texts))
