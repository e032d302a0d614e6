"""The papers' corpora in their original formats. Each reader returns the official splits, by name."""

import csv
import html
import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..errors import MinibertError
from .download import DatasetMissing, Download, folders
from .files import read_lines
from .lines import read_hedwig
from .rows import Source
from .tables import Split, read_labelled

Splits = dict[str, Split]

UPENN = "https://cogcomp.seas.upenn.edu/Data/QA/QC/"
CORNELL = "https://www.cs.cornell.edu/people/pabo/movie-review-data/"
AG_NEWS = "https://raw.githubusercontent.com/mhjabreel/CharCnn_Keras/master/data/ag_news_csv/"
TREC_FILES = {
    "train": Download(
        "trec", UPENN + "train_5500.label", "9e4c8bdcaffb96ed61041bd64b564183d52793a8e91d84fc3a8646885f466ec3"
    ),
    "test": Download(
        "trec", UPENN + "TREC_10.label", "033f22c028c2bbba9ca682f68ffe204dc1aa6e1cf35dd6207f2d4ca67f0d0e8e"
    ),
}
AG_NEWS_FILES = {
    "train": Download(
        "agnews", AG_NEWS + "train.csv", "76a0a2d2f92b286371fe4d4044640910a04a803fdd2538e0f3f29a5c6f6b672e"
    ),
    "test": Download(
        "agnews", AG_NEWS + "test.csv", "521465c2428ed7f02f8d6db6ffdd4b5447c1c701962353eb2c40d548c3c85699"
    ),
}
TREEBANK = Download(
    "sst5",
    "https://nlp.stanford.edu/sentiment/trainDevTestTrees_PTB.zip",
    "5c613a4f673fc74097d523a2c83f38e0cc462984d847b82c7aaf36b01cbbbfcc",
    "trees",
)
GLUE = Download(
    "sst2",
    "https://dl.fbaipublicfiles.com/glue/data/SST-2.zip",
    "d67e16fb55739c1b32cdce9877596db1c127dc322d93c082281f64057c16deaa",
    "SST-2",
)
POLARITY = Download(
    "rt",
    CORNELL + "rt-polaritydata.tar.gz",
    "a05befe52aafda71d458d188a1c54506a998b1308613ba76bbda2e5029409ce9",
    "rt-polaritydata",
)
IMDB = Download(
    "imdb",
    "https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",
    "c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe",
    "aclImdb",
)
DBPEDIA = Download(
    "dbpedia",
    "https://s3.amazonaws.com/fast-ai-nlp/dbpedia_csv.tgz",
    "42db5221ddedddb673a4cabcc5f3a7d869714c878bcfe4ba94b29d14aa38e417",
    "dbpedia_csv",
)
SCALEDATA = Download("scaledata", CORNELL + "scale_data.tar.gz", None, "scaledata")
REUTERS = Download(
    "reuters",
    "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/reuters.zip",
    "9a59a43823f02a6e2777075c989a3dc454e4b6f68e0332ee3c0e8264075b62f5",
    "reuters",
)

POLARITIES = {"neg": "negative", "pos": "positive"}
SENTIMENTS = ("very negative", "negative", "neutral", "positive", "very positive")
NEWS_TOPICS = ("World", "Sports", "Business", "Sci/Tech")
DBPEDIA_CLASSES = (
    *("Company", "EducationalInstitution", "Artist", "Athlete", "OfficeHolder", "MeanOfTransportation", "Building"),
    *("NaturalPlace", "Village", "Animal", "Plant", "Album", "Film", "WrittenWork"),
)


def trec(quiet: bool) -> Splits:
    files = {name: _lines(download.path(quiet).read_bytes(), "latin-1") for name, download in TREC_FILES.items()}
    return {name: _split((line.split(" ", 1)[1], line.split(":")[0]) for line in files[name]) for name in files}


def sst5(quiet: bool) -> Splits:
    """The paper's sizes add up to the distinct training sentences, so repeats and the official dev set go unused."""
    trees = TREEBANK.members(r"trees/\w+\.txt", quiet)
    train = dict(_sentence(tree) for tree in _lines(trees["trees/train.txt"]))
    return {"train": _split(train.items()), "test": _split(map(_sentence, _lines(trees["trees/test.txt"])))}


def sst2(quiet: bool) -> Splits:
    files = GLUE.members(r"SST-2/\w+\.tsv", quiet)
    rows = {Path(name).stem: [line.split("\t") for line in _lines(files[name])[1:]] for name in files}
    splits = {
        name: _split((text.strip(), ("negative", "positive")[int(label)]) for text, label in rows[name])
        for name in ("train", "dev")
    }
    # GLUE withholds its test labels, but the treebank has the same sentences.
    known = {_letters(text): label for text, label in zip(*sst5(quiet)["test"], strict=True) if label != "neutral"}
    return {**splits, "test": _split((text, known[_letters(text)].removeprefix("very ")) for _, text in rows["test"])}


def rt(quiet: bool) -> Splits:
    files = POLARITY.members(r"rt-polaritydata/rt-polarity\.(neg|pos)", quiet)
    rows = ((line.strip(), POLARITIES[name[-3:]]) for name in files for line in _lines(files[name], "cp1252"))
    return {"train": _split(rows)}


def imdb(quiet: bool) -> Splits:
    rows: dict[str, list[tuple[str, str]]] = {"train": [], "test": []}
    for path, review in IMDB.members(r"aclImdb/(train|test)/(neg|pos)/\w+\.txt", quiet).items():
        _, name, polarity, _ = path.split("/")
        rows[name].append((review.decode().replace("<br />", " "), POLARITIES[polarity]))
    return {name: _split(rows[name]) for name in rows}


def agnews(quiet: bool) -> Splits:
    return {name: _titled(file.path(quiet).read_bytes(), NEWS_TOPICS) for name, file in AG_NEWS_FILES.items()}


def dbpedia(quiet: bool) -> Splits:
    files = DBPEDIA.members(r"dbpedia_csv/(train|test)\.csv", quiet)
    return {Path(name).stem: _titled(files[name], DBPEDIA_CLASSES) for name in files}


def scaledata(quiet: bool) -> Splits:
    files = SCALEDATA.members(r"scaledata/[^/]+/(subj|label\.3class)\.[^/]+", quiet)
    rows = [
        (review, SENTIMENTS[1 + int(label)])
        for name in files
        if "/subj." in name
        for review, label in zip(_lines(files[name]), _lines(files[name.replace("subj", "label.3class")]), strict=True)
    ]
    return {"train": _split(rows)}


def reuters(quiet: bool) -> Splits:
    files = REUTERS.members(r"reuters/(cats\.txt|(training|test)/\d+)", quiet)
    rows: dict[str, list[tuple[str, list[str]]]] = {"training": [], "test": []}
    for path, *labels in map(str.split, _lines(files["reuters/cats.txt"])):
        text = " ".join(html.unescape(files[f"reuters/{path}"].decode("latin-1")).split())
        rows[path.split("/")[0]].append((text, sorted(set(labels))))
    return {"train": _split(rows["training"]), "test": _split(rows["test"])}


def aapd(quiet: bool) -> Splits:
    """The authors' parallel files, or else hedwig's."""
    names = {"train": "train", "dev": "val", "test": "test"}
    for folder in folders("aapd"):
        if all((folder / f"{kind}_{name}").is_file() for kind in ("text", "label") for name in names.values()):
            splits = {}
            for ours, name in names.items():
                texts, labels = (_lines((folder / f"{kind}_{name}").read_bytes()) for kind in ("text", "label"))
                splits[ours] = _split(zip(texts, map(str.split, labels), strict=True))
            return splits
    return hedwig("aapd", 54, "AAPD in https://git.uwaterloo.ca/jimmylin/hedwig-data", multi_label=True)


def imdb10(quiet: bool) -> Splits:
    return hedwig("imdb10", 10, "IMDB in https://git.uwaterloo.ca/jimmylin/hedwig-data")


def yelp2014(quiet: bool) -> Splits:
    return hedwig("yelp2014", 5, "the data of Tang et al. (2015), in hedwig's format; no working address is known")


def demo(quiet: bool) -> Splits:
    return {"train": read_labelled(Source(str(Path(__file__).with_name("demo.csv"))))}


def hedwig(dataset: str, classes: int, source: str, *, multi_label: bool = False) -> Splits:
    splits = {}
    for name in ("train", "dev", "test"):
        paths = [path for folder in folders(dataset) for path in sorted(folder.rglob(f"{name}.tsv*"))]
        if not paths:
            raise DatasetMissing(f"put train.tsv, dev.tsv and test.tsv in {folders(dataset)[0]}; they are {source}")
        path = str(paths[0])
        digits = next((line.split("\t")[0] for line in read_lines(path, "utf-8") if "\t" in line), "")
        if len(digits) != classes:
            raise MinibertError(f"{path} has {len(digits)} classes, but {dataset} has {classes}")
        splits[name] = split = Split([], [])
        for row in read_hedwig(Source(path), read_lines(path, "utf-8")):
            if not multi_label and len(row.label) != 1:
                raise MinibertError(f"{path}, line {row.line}: {len(row.label)} labels, but {dataset} has one a row")
            split.texts.append(row.text)
            split.labels.append(row.label if multi_label else row.label[0])
    return splits


def _lines(content: bytes, encoding: str = "utf-8") -> list[str]:
    # Split as bytes: str.splitlines() would also break at U+0085, which these corpora hold.
    return [line.decode(encoding) for line in content.splitlines() if line.strip()]


def _split(rows: Iterable[tuple[str, Any]]) -> Split:
    pairs = list(rows)
    return Split([text for text, _ in pairs], [label for _, label in pairs])


def _sentence(tree: str) -> tuple[str, str]:
    """The leaves and the root's label of a tree such as (3 (2 It) (4 works))."""
    text = " ".join(re.findall(r"\(\d ([^()]+)\)", tree))
    for escape, character in (("-LRB-", "("), ("-RRB-", ")"), ("\\/", "/"), ("\\*", "*")):
        text = text.replace(escape, character)
    return text, SENTIMENTS[int(tree[1])]


def _letters(sentence: str) -> str:
    """What GLUE's copy of a sentence shares with the treebank's. They differ in case, punctuation and spelling."""
    letters = re.sub(r"-[lr]rb-|[^a-z0-9]", "", sentence.lower())
    return letters.replace("humour", "humor").replace("favour", "favor").replace("learnt", "learned")


def _titled(content: bytes, classes: tuple[str, ...]) -> Split:
    """Zhang et al.'s rows of class, title and body, in which a backslash stands for a line break."""
    rows = filter(None, csv.reader(io.StringIO(content.decode(), newline="")))
    return _split((f"{title} {body}".replace("\\", " ").strip(), classes[int(n) - 1]) for n, title, body in rows)
