"""An export's folder: the graph, its tokenizer and settings, the script that serves them, and a model card."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..checkpoint.atomic import SAVED, SAVING, replacing
from ..checkpoint.card import write_card
from ..checkpoint.claims import LOCK_FILE
from ..checkpoint.outputs import holds_model
from ..checkpoint.seal import is_users_file, sealed
from ..errors import MinibertError, argument, check_choice, import_extra, some
from ..text.standalone import standalone_tokenizer
from .check import TOLERANCES, Check, open_script
from .graph import write_graph
from .script import script_source
from .servable import Servable

GRAPH_FILE = "model.onnx"
TOKENIZER_FILE = "tokenizer.json"
LABELS_FILE = "labels.json"
SCRIPT_FILE = "serve.py"
SCRIPT_SEAL = b"# minibert rewrites this script at each export, until you edit it. Checksum: %b\n"
HOW_TO_RUN = (
    "This is an ONNX export in {precision}. `serve.py` goes from strings to answers, and needs only `onnxruntime`, "
    "`tokenizers` and `numpy`. Its first lines show how to call it."
)


def export(
    model: Servable, out: Path, precision: str, overwrite: bool, texts: Any, predict: Callable[[list], Any]
) -> dict[str, Any]:
    """If the user gives `texts`, the export is also compared with `predict` on those."""
    check_choice("precision", precision, TOLERANCES)
    _check_output(out, overwrite)
    import_extra("onnx", "onnx")
    import_extra("onnxruntime", "onnx")
    check = Check(model, texts, predict)
    with replacing(out) as staging:
        tokenizer = standalone_tokenizer(model.tokenizer, model.form, model.settings["input"]["lowercase"])
        tokenizer.save(str(staging / TOKENIZER_FILE))
        (staging / LABELS_FILE).write_text(json.dumps(model.settings, indent=2) + "\n", encoding="utf-8")
        (staging / SCRIPT_FILE).write_bytes(sealed(script_source(model.script).encode(), SCRIPT_SEAL))
        write_graph(model, staging / GRAPH_FILE, "fp32")
        check.without_script(open_script(staging / SCRIPT_FILE), staging / TOKENIZER_FILE)
        if precision != "fp32":  # The graph is checked in fp32 first, so that rounding cannot hide a wrong one.
            check.on_trial_texts(open_script(staging / SCRIPT_FILE), "fp32")
            write_graph(model, staging / GRAPH_FILE, precision)
        found = check.on_all_texts(open_script(staging / SCRIPT_FILE), precision)
        size = (staging / GRAPH_FILE).stat().st_size
        write_card(model.card, out, staging, export=HOW_TO_RUN.format(precision=precision))
    return {"out": str(out), "precision": precision, "bytes": size, **found}


def _check_output(out: Path, overwrite: bool) -> None:
    if not out.exists():
        return
    if holds_model(out) or not out.is_dir():
        raise MinibertError(f"{out} is a model's folder, or a file: export to a folder of its own")
    if is_users_file(out / SCRIPT_FILE, SCRIPT_SEAL):
        cause = f"{out / SCRIPT_FILE} has your own code, which an export would replace"
        raise MinibertError(f"{cause}: rename it, or choose another folder")
    if (out / SAVED).is_dir():  # An export was killed while it moved its files into place.
        return
    taken = [name for name in (GRAPH_FILE, TOKENIZER_FILE, LABELS_FILE, SCRIPT_FILE) if os.path.lexists(out / name)]
    if taken and not (out / GRAPH_FILE).exists():
        raise MinibertError(f"{out} holds no export, and one would replace its {some(taken)}: choose another folder")
    # An export that was killed earlier than that has left only its lock and its staging folder.
    is_empty = all(path.name in (LOCK_FILE, SAVING) for path in out.iterdir())
    if not is_empty and not overwrite:
        raise MinibertError(f"{out} is not empty: choose another folder, or pass {argument('overwrite', True)}")
