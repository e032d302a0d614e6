"""The tour's notebook is its page, and runs; and its diagram shows what a trace has."""

import json
import re
from xml.etree import ElementTree

import torch

from experiments.report.notebook import NOTEBOOK, PAGE, notebook
from minibert.study.values import value_names
from tests.support import ROOT

CELLS = json.loads(NOTEBOOK.read_text(encoding="utf-8"))["cells"]


def sources(kind):
    return ["".join(cell["source"]) for cell in CELLS if cell["cell_type"] == kind]


def test_the_notebook_is_made_from_the_page_and_its_links_lead_somewhere():
    assert NOTEBOOK.read_text(encoding="utf-8") == notebook(PAGE.read_text(encoding="utf-8")), "run make pages"
    links = re.findall(r"\]\(([^)#]+)", "".join(sources("markdown")))
    assert links and all((NOTEBOOK.parent / link).exists() for link in links)


def test_the_notebook_runs_with_bert_base():
    torch.manual_seed(0)
    names = {}
    for cell in sources("code"):
        exec(cell, names)
    assert names["to_next"].shape == (12, 12) and names["step"].number == 1


def test_the_diagram_has_every_value_of_a_trace_with_its_shape(bert, classifier):
    boxes = ElementTree.parse(ROOT / "docs" / "network.svg").iterfind(".//{*}g[@class='value']")
    drawn = [[text.text for text in box.iterfind("{*}text")] for box in boxes]

    text = "The snowboarder fell on the ice."
    trace = bert.trace(text)
    values = {name.replace(".0.", ".N."): trace[name] for name in value_names(1)}
    values |= {"ids": torch.tensor(trace.ids), "mlm_logits": trace.mlm_logits, "nsp_logits": trace.nsp_logits}
    values["class_logits"] = classifier.trace(text).class_logits
    assert {name for name, _ in drawn} == set(values)

    sizes = {"T": 11, "H": 128, "4H": 512, "A": 2, "D": 64, "V": 30522, "2": 2, "labels": 3}  # of BERT tiny
    for name, shape in drawn:
        assert [sizes[letter] for letter in shape.strip("[]").split(", ")] == list(values[name].shape), name
