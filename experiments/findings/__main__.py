"""`make findings`: study a pretrained BERT. Each finding is a record of its own, and one that is there is kept."""

import argparse
import sys
from pathlib import Path

from minibert import Bert

from ..runner.arguments import parse_with_output
from ..runner.records import save_measurement
from ..runner.speaking import exit_status, say
from . import agreement, syntax

FINDINGS = {
    "parts-of-speech": syntax.probe_parts_of_speech,
    "dependencies": syntax.find_dependency_heads,
    "agreement": agreement.measure,
}


def study(args: argparse.Namespace) -> None:
    for name, measure in FINDINGS.items():
        path = args.out / f"{name}.json"
        if path.exists():
            say(f"{path} is kept: delete it to measure again")
            continue
        results = measure(Bert.load(args.model, device="cpu"), args.sentences)
        print(save_measurement(path, model=Path(args.model).name, sentences=args.sentences, **results))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments.findings", description=__doc__)
    parser.add_argument("--model", default="bert-base-uncased")
    parser.add_argument("--sentences", type=int, help="only the first so many, for a trial")
    return exit_status(study, parse_with_output(parser, argv, "runs/findings"))


if __name__ == "__main__":
    sys.exit(main())
