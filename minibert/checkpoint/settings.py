"""The settings in one of a checkpoint's JSON files, checked as they are read, so that a refusal names them."""

import json
from collections.abc import Mapping
from typing import Any

from ..errors import MinibertError

KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "a string", list: "a list"}


class Settings(dict[str, Any]):
    def __init__(self, model: str, file: str, content: Mapping[str, Any], prefix: str = "") -> None:
        super().__init__(content)
        self.model, self.file, self.prefix = model, file, prefix

    def read(self, key: str, kind: type, default: Any = None) -> Any:
        """The value, or `default` if it is absent or null."""
        value = self.get(key)
        if value is not None and type(value) is not kind and (type(value), kind) != (int, float):
            raise self.refusal(key, f"it must be {KINDS.get(kind, 'a JSON object')}")
        return default if value is None else value

    def section(self, key: str) -> "Settings":
        return Settings(self.model, self.file, self.read(key, dict, {}), f"{self.prefix}{key}.")

    def expect(self, berts: Mapping[str, Any]) -> None:
        """Refuse any of these settings that has another value than BERT's. None stands for an empty one."""
        for key, value in berts.items():
            if self.get(key) is not None and (self[key] if value is None else self[key] != value):
                usual = "not set" if value is None else _show(value)
                raise self.refusal(key, f"minibert runs only BERT, where it is {usual}: choose another model")

    def refusal(self, key: str, reason: str) -> MinibertError:
        return MinibertError(
            f"cannot open {self.model}: in its {self.file}, {self.prefix}{key} is {_show(self.get(key))}, and {reason}"
        )


def _show(value: Any) -> str:
    text = repr(value) if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= 60 else f"{text[:60]}..."
