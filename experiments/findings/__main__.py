"""`make findings`: studies of BERT. Each writes a record and a picture, and one that is there is kept."""

import argparse
import sys
from pathlib import Path

from ..report.findings import VIEWS
from ..runner.arguments import parse_with_output, some_of, words
from ..runner.records import read_json, save_measurement
from ..runner.speaking import exit_status, say
from . import agreement, blimp, layers, pretraining, pruning, syntax

FINDINGS = {
    "parts-of-speech": syntax.probe_parts_of_speech,
    "dependencies": syntax.find_dependency_heads,
    "agreement": agreement.measure,
    "blimp": blimp.measure,
    "pruning": pruning.measure,
    "layers": layers.measure,
    "pretraining": pretraining.measure,
}


def study(args: argparse.Namespace) -> None:
    for name in args.findings:
        path = args.out / f"{name}.json"
        if path.exists():
            say(f"{path} is kept: delete it to measure again")
        else:
            save_measurement(path, sentences=args.sentences, **FINDINGS[name](args))
        record = read_json(path)
        view = VIEWS[name]
        picture = path.with_suffix(".svg")
        view.draw(record, picture)
        print(f"# {view.title}\n\n{view.text(record)}\n\nThe picture is {picture}\n")


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments.findings", description=__doc__)
    parser.add_argument("--findings", type=some_of(FINDINGS), default=list(FINDINGS), help=", ".join(FINDINGS))
    parser.add_argument("--model", default="bert-base-uncased", help="the pretrained model that is studied")
    parser.add_argument("--models", type=words, default=blimp.MODELS, help="those that are scored on BLiMP")
    parser.add_argument("--fine-tuned", type=Path, help="--model after fine-tuning on TREC; by default that is done")
    parser.add_argument("--sentences", type=int, help="only so many of each set, for a trial")
    return exit_status(study, parse_with_output(parser, argv, "runs/findings"))


if __name__ == "__main__":
    sys.exit(main())
