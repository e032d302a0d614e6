"""`make findings`: study a pretrained BERT. Each finding is a record of its own, and one that is there is kept."""

import argparse
import sys
from pathlib import Path

from minibert import Bert, MinibertError

from ..benchmark.measure import save
from . import agreement, dependencies, parts_of_speech

FINDINGS = {"parts-of-speech": parts_of_speech, "dependencies": dependencies, "agreement": agreement}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.findings", description=__doc__)
    parser.add_argument("--model", default="bert-base-uncased")
    parser.add_argument("--sentences", type=int, help="only the first so many, for a trial")
    parser.add_argument("--out", type=Path, default=Path("runs/findings"))
    args = parser.parse_args(argv)
    args.out.mkdir(parents=True, exist_ok=True)
    for name, finding in FINDINGS.items():
        if (path := args.out / f"{name}.json").exists():
            print(f"{path} is kept: delete it to measure again", file=sys.stderr)
        else:
            results = finding.measure(Bert.load(args.model, device="cpu"), args.sentences)
            print(save(path, model=Path(args.model).name, sentences=args.sentences, **results))


if __name__ == "__main__":
    try:
        main()
    except MinibertError as error:
        sys.exit(f"error: {error}")
