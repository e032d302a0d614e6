"""SQuAD's JSON, 1.1 and 2.0: articles, which hold paragraphs, which hold questions."""

from ...errors import MinibertError
from ..rows import Json, Source


def is_squad(whole: Json) -> bool:
    articles = whole.get("data") if isinstance(whole, dict) else whole
    return isinstance(articles, list) and any(isinstance(each, dict) and "paragraphs" in each for each in articles)


def squad_rows(source: Source, whole: Json) -> list[Json]:
    """A row for each question, with its context beside its own fields."""
    articles = whole if isinstance(whole, list) else _objects(whole, "data", source.name)
    rows: list[Json] = []
    for article_number, article in enumerate(articles, 1):
        where = source.at(article_number, "article")
        for number, paragraph in enumerate(_objects(article, "paragraphs", where), 1):
            for question in _objects(paragraph, "qas", f"{where}, paragraph {number}"):
                rows.append(question | {"context": paragraph.get("context")})
    return rows


def _objects(parent: Json, key: str, where: str) -> list[dict[str, Json]]:
    children = parent.get(key) if isinstance(parent, dict) else None
    if not isinstance(children, list) or not all(isinstance(child, dict) for child in children):
        raise MinibertError(f"{where}: in SQuAD's layout, this needs a list of objects under {key!r}")
    return children
