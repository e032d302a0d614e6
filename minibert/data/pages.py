"""An HTML page, such as the report or the inspect page, in a file or in a notebook."""

import html
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import MinibertError
from .new_files import check_new_file, new_file


@dataclass(frozen=True)
class Page:
    """One HTML page that needs no network. It shows itself in a notebook."""

    html: str = field(repr=False)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the page to an .html file."""
        check_page(Path(path), overwrite)
        with new_file(Path(path)) as file:
            file.write(self.html)

    def _repr_html_(self) -> str:
        """For notebooks. A frame keeps the page's styles and ids apart from the notebook's."""
        frame = 'title="minibert" sandbox="allow-scripts allow-downloads" style="width: 100%; height: 820px; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'


def check_page(path: Path, overwrite: bool) -> None:
    """Refuse a page that could not be saved, or whose name would promise another format."""
    if path.suffix.lower() not in (".html", ".htm", ""):
        raise MinibertError(f"this is a page for a browser, and no {path.suffix} file: end {path} in .html")
    check_new_file(path, overwrite)


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters of a text, taken from its two ends."""
    if len(text) <= limit:
        return text
    left_out = len(text) - limit
    head = text[: limit // 2]
    tail = text[len(head) + left_out :]
    return f"{head} [… {left_out:,} more characters …] {tail}"


def isolated(text: object) -> str:
    """A user's words, between Unicode's isolates. Right-to-left ones then cannot reorder the sentence around them."""
    return f"\N{FIRST STRONG ISOLATE}{text}\N{POP DIRECTIONAL ISOLATE}"
