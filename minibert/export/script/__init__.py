"""The parts of `serve.py`, the script in an export's folder. They import nothing else of minibert, and no torch.

A task's script is one of `texts.py`, `tags.py` and `answers.py`, after the files that it imports from here. So they
repeat some of `text/` and `tasks/`, and tests hold their answers to those of `predict`.
"""

import re
from pathlib import Path

IMPORT = re.compile(r"^(?:import|from) .*\n", re.MULTILINE)
SIBLING = re.compile(r"^from \.(\w+) import", re.MULTILINE)


def script_source(name: str) -> str:
    """One file: the named part's docstring, the imports of all the parts, and then each one's code."""
    own = _read(name)
    parts = [*map(_read, SIBLING.findall(own)), own]
    docstring = IMPORT.split(own)[0]
    imports = {line for part in parts for line in IMPORT.findall(part) if not SIBLING.match(line)}
    bodies = [IMPORT.split(part)[-1].strip() for part in parts]
    return docstring + "".join(sorted(imports)) + "\n\n" + "\n\n\n".join(bodies) + "\n"


def _read(name: str) -> str:
    return Path(__file__).with_name(f"{name}.py").read_text(encoding="utf-8")
