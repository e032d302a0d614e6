"""`make weights`: copy checkpoints into weights/, where their short names find them first."""

import shutil
import sys
from pathlib import Path

from minibert import MinibertError
from minibert.checkpoint.atomic import replacing
from minibert.checkpoint.hub import SHORT_NAMES, WEIGHT_FILES, WEIGHTS, Source


def fetch(name: str) -> Path:
    """The folder that holds the model, into which it is copied unless it is there already."""
    if name not in SHORT_NAMES:
        raise MinibertError(f"{name} is not one of {', '.join(SHORT_NAMES)}")
    source = Source(name)
    if source.folder is not None:
        return source.folder

    paths = [source.require("config.json"), source.require("vocab.txt", "tokenizer.json")]
    if tokenizer_config := source.find("tokenizer_config.json"):
        paths.append(tokenizer_config)
    paths.append(source.require(*WEIGHT_FILES))
    with replacing(WEIGHTS / name) as staging:
        for path in paths:
            shutil.copyfile(path, staging / path.name)
    return WEIGHTS / name


def main(arguments: list[str]) -> None:
    names = list(SHORT_NAMES) if arguments == ["all"] else arguments
    try:
        for name in names:
            print(fetch(name))
    except MinibertError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
