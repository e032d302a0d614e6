"""Five tasks in the manner of BERT's own paper (Devlin, Chang, Lee and Toutanova, 2019), with published figures."""

from dataclasses import dataclass, field

from minibert import Classifier, Regressor, Tagger

from .scales import Options

Estimator = Classifier | Regressor | Tagger

# The paper trains for three epochs, and takes the best of four rates on dev. Here each task has one run, of the fewest
# epochs that the paper's appendix advises. No epoch is chosen, since dev is what is reported.
SHARED = {"epochs": 2, "max_length": 128, "dev_share": 0}
RECIPE = SHARED | {"batch_size": 32, "lr": 3e-5, "head_lr": 3e-5, "pooling": "cls", "long": "head"}
FEW_ROWS = RECIPE | {"batch_size": 16}  # under 4,000 rows, to make enough updates
TAGGING = SHARED | {"batch_size": 16, "lr": 5e-5, "head_lr": 5e-5}


@dataclass(frozen=True)
class BertTask:
    title: str
    estimator: type[Estimator]
    metric: str
    paper: str  # as published, with the split that it is for
    example: str  # on dev, from the README of transformers' GLUE example, with the cased model
    model: str = "bert-base-uncased"
    options: Options = field(default_factory=RECIPE.copy)


TASKS = {
    "cola": BertTask("CoLA", Classifier, "matthews", "52.1 on test", "56.5"),
    "mrpc": BertTask("MRPC", Classifier, "accuracy", "86.7 on dev", "84.1", options=FEW_ROWS),
    "rte": BertTask("RTE", Classifier, "accuracy", "66.4 on test", "65.7", options=FEW_ROWS),
    "stsb": BertTask("STS-B", Regressor, "spearman", "85.8 on test", "88.5"),
    "wnut17": BertTask("WNUT-17", Tagger, "entity_f1", "", "", "bert-base-cased", TAGGING),
}
