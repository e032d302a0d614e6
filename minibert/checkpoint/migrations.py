"""What earlier releases stored, turned into today's form as it is read. No other file knows the older formats.

Format 1 is that of release 0.1.0.
"""

import re
from collections.abc import Iterable

from ..errors import warn
from ..text.inputs import Text
from .settings import Settings
from .vocabulary import SEAL


def tokenizer_side_files(
    ours: Settings, settings: Settings, pipeline: Settings, added: Settings, special: Settings
) -> tuple[Settings, Settings]:
    """added_tokens.json and special_tokens_map.json, or empty ones if they are not this model's.

    When format 1 overwrote a model, it left these files in the folder, though it had trained without them.
    """
    is_format_1 = bool(ours) and SEAL not in ours
    if not is_format_1 or pipeline or "added_tokens_decoder" in settings:
        return added, special
    if added:
        warn(f"{added.model} was trained without the tokens in its added_tokens.json, so they are not used")
    return Settings(added.model, added.file, {}), Settings(special.model, special.file, {})


def without_whole_texts(documents: list[str], excluded: Iterable[Text]) -> list[str]:
    """Format 1 left out only the documents that were, letter for letter, an excluded text."""

    def letters(text: Text) -> str:
        return re.sub(r"[\W_]+", "", "".join(text).casefold())

    unwanted = set(map(letters, excluded))
    return [document for document in documents if letters(document) not in unwanted]
