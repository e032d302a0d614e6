"""The English Web Treebank of Universal Dependencies (Silveira et al., 2014)."""

import gzip
import os
from pathlib import Path
from typing import NamedTuple

from minibert import MinibertError


class Sentence(NamedTuple):
    words: list[str]
    tags: list[str]
    governors: list[int]  # the position of the word that each depends on; -1 for the root
    relations: list[str]


def read(split: str) -> list[Sentence]:
    folder = Path(os.environ.get("MINIBERT_DATA", "data")).expanduser() / "ud_ewt"
    if not (path := min(folder.glob(f"en_ewt-ud-{split}.conllu*"), default=None)):
        raise MinibertError(f"put en_ewt-ud-{split}.conllu, from UD_English-EWT, in $MINIBERT_DATA/ud_ewt")
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    sentences = []
    for block in content.decode().replace("\r\n", "\n").strip().split("\n\n"):
        rows = [row for row in (line.split("\t") for line in block.split("\n")) if row[0].isdecimal()]
        words, tags, governors, relations = ([row[column] for row in rows] for column in (1, 3, 6, 7))
        sentences.append(Sentence(words, tags, [int(number) - 1 for number in governors], relations))
    return sentences
