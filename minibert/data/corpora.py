"""The papers' corpora in their original formats. Each reader yields every row with the name of its official split."""

import csv
import html
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from ..errors import MinibertError
from .download import Download, folders
from .files import read_lines
from .formats.lines import read_hedwig
from .rows import Source
from .tables import read_labelled

Rows = Iterator[tuple[str, str, str | list[str]]]  # the split, the text, and the label or labels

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

TREEBANK_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "\\/": "/", "\\*": "*"}
POLARITIES = {"neg": "negative", "pos": "positive"}
SENTIMENTS = ("very negative", "negative", "neutral", "positive", "very positive")
NEWS_TOPICS = ("World", "Sports", "Business", "Sci/Tech")
DBPEDIA_CLASSES = (
    *("Company", "EducationalInstitution", "Artist", "Athlete", "OfficeHolder", "MeanOfTransportation", "Building"),
    *("NaturalPlace", "Village", "Animal", "Plant", "Album", "Film", "WrittenWork"),
)


def trec(quiet: bool) -> Rows:
    """Questions, in lines such as "LOC:city What is the capital of Peru ?". The label is the coarse class."""
    for split, download in TREC_FILES.items():
        for line in _lines(download.path(quiet).read_bytes(), "latin-1"):
            classes, question = line.split(" ", 1)
            yield split, question, classes.split(":")[0]


def sst5(quiet: bool) -> Rows:
    """The paper's sizes add up to the distinct training sentences, so repeats and the official dev set go unused."""
    files = TREEBANK.members(r"trees/\w+\.txt", quiet)
    distinct = dict(map(_sentence_and_label, _lines(files["trees/train.txt"])))
    for sentence, label in distinct.items():
        yield "train", sentence, label
    for tree in _lines(files["trees/test.txt"]):
        yield "test", *_sentence_and_label(tree)


def sst2(quiet: bool) -> Rows:
    """GLUE's copy. It withholds its test labels, but the treebank has the same sentences."""
    files = GLUE.members(r"SST-2/\w+\.tsv", quiet)
    treebank = [(text, str(label)) for split, text, label in sst5(quiet) if split == "test" and label != "neutral"]
    test_labels = {_letters(text): label.removeprefix("very ") for text, label in treebank}
    for split in ("train", "dev", "test"):
        _header, *lines = _lines(files[f"SST-2/{split}.tsv"])
        for line in lines:
            if split == "test":
                _index, text = line.split("\t")
                yield split, text, test_labels[_letters(text)]
            else:
                text, digit = line.split("\t")
                yield split, text.strip(), ("negative", "positive")[int(digit)]


def rt(quiet: bool) -> Rows:
    """Sentences from Rotten Tomatoes, in one file for each polarity."""
    for path, content in POLARITY.members(r"rt-polaritydata/rt-polarity\.(neg|pos)", quiet).items():
        _, polarity = path.rsplit(".", 1)
        for line in _lines(content, "cp1252"):
            yield "train", line.strip(), POLARITIES[polarity]


def imdb(quiet: bool) -> Rows:
    """Reviews, each in a file of its own, in one folder for each split and polarity."""
    for path, review in IMDB.members(r"aclImdb/(train|test)/(neg|pos)/\w+\.txt", quiet).items():
        _, split, polarity, _ = path.split("/")
        yield split, review.decode().replace("<br />", " "), POLARITIES[polarity]


def agnews(quiet: bool) -> Rows:
    for split, download in AG_NEWS_FILES.items():
        yield from _titled(split, download.path(quiet).read_bytes(), NEWS_TOPICS)


def dbpedia(quiet: bool) -> Rows:
    files = DBPEDIA.members(r"dbpedia_csv/(train|test)\.csv", quiet)
    for split in ("train", "test"):
        yield from _titled(split, files[f"dbpedia_csv/{split}.csv"], DBPEDIA_CLASSES)


def scaledata(quiet: bool) -> Rows:
    """For each critic, a file of reviews and a parallel file of ratings from 0 to 2."""
    files = SCALEDATA.members(r"scaledata/[^/]+/(subj|label\.3class)\.[^/]+", quiet)
    for path, reviews in files.items():
        if "/subj." in path:
            ratings = files[path.replace("subj", "label.3class")]
            for review, rating in zip(_lines(reviews), _lines(ratings), strict=True):
                yield "train", review, SENTIMENTS[1 + int(rating)]


def reuters(quiet: bool) -> Rows:
    """Articles, each in a file of its own. A line of cats.txt gives an article's path, and then its topics."""
    files = REUTERS.members(r"reuters/(cats\.txt|(training|test)/\d+)", quiet)
    for line in _lines(files["reuters/cats.txt"]):
        path, *topics = line.split()
        article = html.unescape(files[f"reuters/{path}"].decode("latin-1"))
        split = "train" if path.startswith("training/") else "test"
        yield split, " ".join(article.split()), sorted(set(topics))


def aapd(quiet: bool) -> Rows:
    """The authors' parallel files of texts and labels, or else hedwig's."""
    their_names = {"train": "train", "dev": "val", "test": "test"}
    for folder in folders("aapd"):
        paths = [folder / f"{kind}_{theirs}" for kind in ("text", "label") for theirs in their_names.values()]
        if all(path.is_file() for path in paths):
            for split, theirs in their_names.items():
                texts = _lines((folder / f"text_{theirs}").read_bytes())
                subjects = _lines((folder / f"label_{theirs}").read_bytes())
                for text, labels in zip(texts, subjects, strict=True):
                    yield split, text, labels.split()
            return
    yield from _hedwig("aapd", 54, "AAPD in https://git.uwaterloo.ca/jimmylin/hedwig-data", multi_label=True)


def imdb10(quiet: bool) -> Rows:
    return _hedwig("imdb10", 10, "IMDB in https://git.uwaterloo.ca/jimmylin/hedwig-data")


def yelp2014(quiet: bool) -> Rows:
    return _hedwig("yelp2014", 5, "the data of Tang et al. (2015), in hedwig's format; no working address is known")


def demo(quiet: bool) -> Rows:
    path = Path(__file__).with_name("demo.csv")
    for text, label in zip(*read_labelled(Source(str(path))), strict=True):
        yield "train", text, label


def _hedwig(dataset: str, classes: int, origin: str, *, multi_label: bool = False) -> Rows:
    """A dataset that the user has put in its folder, in the format of DocBERT's toolkit."""
    for split in ("train", "dev", "test"):
        paths = [path for folder in folders(dataset) for path in sorted(folder.rglob(f"{split}.tsv*"))]
        if not paths:
            raise MinibertError(f"put train.tsv, dev.tsv and test.tsv in {folders(dataset)[0]}; they are {origin}")
        path = str(paths[0])
        first_row = next((line for line in read_lines(path, "utf-8") if "\t" in line), "")
        digits, _, _ = first_row.partition("\t")
        if len(digits) != classes:
            raise MinibertError(f"{path} has {len(digits)} classes, but {dataset} has {classes}")
        for row in read_hedwig(Source(path), read_lines(path, "utf-8")):
            text, labels = cast(str, row.text), cast(list[str], row.label)
            if not multi_label and len(labels) != 1:
                raise MinibertError(f"{path}, line {row.line}: {len(labels)} labels, but {dataset} has one a row")
            yield split, text, labels if multi_label else labels[0]


def _titled(split: str, content: bytes, classes: tuple[str, ...]) -> Rows:
    """Zhang et al.'s rows of class, title and body, in which a backslash stands for a line break."""
    for cells in csv.reader(io.StringIO(content.decode(), newline="")):
        if cells:
            number, title, body = cells
            text = f"{title} {body}".replace("\\", " ")
            yield split, text.strip(), classes[int(number) - 1]


def _sentence_and_label(tree: str) -> tuple[str, str]:
    """The leaves and the root's label of a tree such as (3 (2 It) (4 works))."""
    sentence = " ".join(re.findall(r"\(\d ([^()]+)\)", tree))
    for escape, character in TREEBANK_ESCAPES.items():
        sentence = sentence.replace(escape, character)
    return sentence, SENTIMENTS[int(tree[1])]


def _letters(sentence: str) -> str:
    """What GLUE's copy of a sentence shares with the treebank's. They differ in case, punctuation and spelling."""
    letters = re.sub(r"-[lr]rb-|[^a-z0-9]", "", sentence.lower())
    return letters.replace("humour", "humor").replace("favour", "favor").replace("learnt", "learned")


def _lines(content: bytes, encoding: str = "utf-8") -> list[str]:
    """The lines that hold anything. They are split as bytes, since a string would also break at U+0085."""
    return [line.decode(encoding) for line in content.splitlines() if line.strip()]
