"""`make weights`: copy Google's checkpoints into weights/, where their short names find them first."""

import shutil
import sys

from minibert import MinibertError
from minibert.checkpoint.atomic import replacing
from minibert.checkpoint.hub import SHORT_NAMES, WEIGHTS, Source
from minibert.checkpoint.layout import WEIGHT_FILES


def fetch(name: str) -> None:
    if name not in SHORT_NAMES:
        raise MinibertError(f"{name} is not one of {', '.join(SHORT_NAMES)}")
    source = Source(name)
    if source.folder is None:
        files = [source.require("config.json"), source.require("vocab.txt"), source.find("tokenizer_config.json")]
        with replacing(WEIGHTS / name) as staging:
            for path in filter(None, [*files, source.require(*WEIGHT_FILES)]):
                shutil.copyfile(path, staging / path.name)
    print(source.folder or WEIGHTS / name)


if __name__ == "__main__":
    try:
        for model in SHORT_NAMES if sys.argv[1:] == ["all"] else sys.argv[1:]:
            fetch(model)
    except MinibertError as error:
        sys.exit(f"error: {error}")
