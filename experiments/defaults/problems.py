"""Problems of the kinds that users bring. Each is scored on a dev split, which no run trains on or chooses by."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from minibert import Classifier, Regressor, Tagger

from ..papers.bert import Estimator
from ..papers.scales import Options
from ..runner import bert_data
from ..runner.samples import Split, whole_split
from ..squad import read_articles

DEV_ROWS = 1000
HEADLINE_WORDS = 12
REVIEW_WORDS = 500


@dataclass(frozen=True)
class Problem:
    title: str
    read: Callable[[str], Split]  # is given "train" or "dev"
    estimator: type[Estimator] = Classifier
    options: Options = field(default_factory=dict)  # what the data call for, and no rule could choose

    def splits(self, train_rows: int | None) -> tuple[Split, Split]:
        """Random samples of train and dev."""
        train = self.read("train")
        dev = self.read("dev")
        return train.pick(train.random_rows(train_rows)), dev.pick(dev.random_rows(DEV_ROWS))


def bert_task(task: str, split: str) -> Split:
    return bert_data.splits(task)[split]


def first_words(split: str) -> Split:
    """Short texts with several labels each: the first words of Reuters' stories."""
    stories, topics = whole_split("reuters", split)
    return Split([" ".join(story.split()[:HEADLINE_WORDS]) for story in stories], topics)


def headlines(split: str) -> Split:
    """Short texts with one label out of many, as intents are: the first words of the stories that have one topic."""
    stories = first_words(split)
    single = stories.pick(row for row, topics in enumerate(stories.labels) if len(topics) == 1)
    return Split(single.texts, [topic for (topic,) in single.labels])


def questions_by_article(split: str) -> Split:
    """Questions of SQuAD, labelled with their article: one of 48. Train has those of every other paragraph."""
    rows = Split([], [])
    first = 0 if split == "train" else 1
    for article in read_articles():
        for paragraph in article["paragraphs"][first::2]:
            for question in paragraph["qas"]:
                rows.texts.append(question["question"])
                rows.labels.append(article["title"])
    return rows


def endings(split: str) -> Split:
    """Long texts whose label shows only past token 512: a film review, and then a Reuters story's first words."""
    stories = _two_topics(split)
    every_review = (text.split() for text in whole_split("imdb", "train").texts)
    reviews = [words[:REVIEW_WORDS] for words in every_review if len(words) > REVIEW_WORDS]
    if split == "dev":  # It has other reviews than train.
        reviews = reviews[len(_two_topics("train").texts) :]
    texts = [" ".join([*reviews[row], story]) for row, story in enumerate(stories.texts)]
    return Split(texts, stories.labels)


def _two_topics(split: str) -> Split:
    """As many headlines of each of Reuters' two commonest topics."""
    stories = headlines(split)
    per_topic = 300 if split == "train" else 50
    rows = []
    for topic in ("earn", "acq"):
        rows += [row for row, label in enumerate(stories.labels) if label == topic][:per_topic]
    return stories.pick(rows)


PROBLEMS = {
    "rt": Problem("rt, 2 labels", partial(whole_split, "rt")),
    "sst5": Problem("SST-5", partial(whole_split, "sst5")),
    "trec": Problem("TREC, 6 labels", partial(whole_split, "trec")),
    "trec-aa": Problem("TREC under AA", partial(whole_split, "trec"), options={"aux": "aa"}),
    "headlines": Problem("Reuters' first words, many labels", headlines),
    "topics": Problem("Reuters' first words, multi-label", first_words, options={"multi_label": True}),
    "reuters": Problem("Reuters, multi-label", partial(whole_split, "reuters"), options={"multi_label": True}),
    "endings": Problem("Long texts, told by their endings", endings),
    "mrpc": Problem("MRPC, pairs", partial(bert_task, "mrpc")),
    "stsb": Problem("STS-B, numbers", partial(bert_task, "stsb"), Regressor),
    "wnut17": Problem("WNUT-17, tags", partial(bert_task, "wnut17"), Tagger),
}
