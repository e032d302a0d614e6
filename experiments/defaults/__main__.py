"""`make study-defaults`: train with no options and with the papers' recipe, wherever there is no record yet."""

import argparse
import warnings
from pathlib import Path

from minibert import MinibertError

from ..report.markdown import table
from ..runner import records
from ..runner.arguments import integers, some_of, words
from ..runner.speaking import say
from . import study
from .problems import PROBLEMS


def row_counts(text: str) -> list[int | None]:
    return [None if word == "all" else int(word) for word in words(text)]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.defaults", description=__doc__)
    parser.add_argument("--problems", type=some_of(PROBLEMS), default=list(PROBLEMS))
    parser.add_argument("--models", type=some_of(study.MODELS), default=list(study.MODELS))
    parser.add_argument("--rows", type=row_counts, default="100,300,1000,all")
    parser.add_argument("--seeds", type=integers, default=[0, 1, 2])
    parser.add_argument("--recipes", type=some_of(study.RECIPES), default=list(study.RECIPES))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--records", type=Path, default=Path("runs/defaults.jsonl"))
    args = parser.parse_args(argv)
    for about in study.plan(args):
        if records.matching(records.read(args.records), about):
            continue
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Many runs cut texts, or learn nothing.
                record = study.run(about, args.device)
        except MinibertError as error:
            say(f"{about['problem']} is not run: {error}")
            continue
        records.append(args.records, record)
        say(f"{', '.join(map(str, about.values()))}: {record['score']:.3f}")
    print(table(study.rows(records.read(args.records))))


if __name__ == "__main__":
    main()
