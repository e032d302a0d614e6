"""The settings in one of a checkpoint's JSON files, checked as they are read, so that a refusal names them."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar, overload

from ..errors import MinibertError

Value = TypeVar("Value")
JSON = dict[str, Any]
NOT_IN_BERT = "minibert runs only models in which it is not set: choose another"
TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a string",
    list: "a list",
    dict: "a JSON object",
}


class Settings(JSON):
    """A JSON object that knows its model, its file and, as `prefix`, the keys that lead to it in that file."""

    def __init__(self, model: str, file: str, content: Mapping[str, object], prefix: str = "") -> None:
        super().__init__(content)
        self.model = model
        self.file = file
        self.prefix = prefix

    @overload
    def read(self, key: str, kind: type[Value]) -> Value | None: ...

    @overload
    def read(self, key: str, kind: type[Value], default: Value) -> Value: ...

    def read(self, key: str, kind: type, default: object = None) -> object:
        """The value, which must be of this kind; or `default`, if it is absent or null."""
        value = self.get(key)
        if value is None:
            return default
        accepted = (int, float) if kind is float else (kind,)
        if type(value) not in accepted:  # isinstance would take true for a whole number.
            raise self.refusal(key, f"it must be {TYPE_NAMES[kind]}")
        return value

    def section(self, key: str) -> "Settings":
        """The object under `key`, or an empty one."""
        return Settings(self.model, self.file, self.read(key, dict, {}), f"{self.prefix}{key}.")

    def expect(self, **values: object) -> None:
        """Refuse any of these settings that is given with another value."""
        for key, value in values.items():
            if self.get(key) not in (None, value):
                raise self.refusal(key, f"minibert runs only models in which it is {_show(value)}: choose another")

    def expect_unset(self, *keys: str, reason: str = NOT_IN_BERT) -> None:
        """Refuse any of these settings that is not absent, false or empty."""
        for key in keys:
            if self.get(key):
                raise self.refusal(key, reason)

    def refusal(self, key: str, reason: str) -> MinibertError:
        setting = f"{self.prefix}{key} is {_show(self.get(key))}"
        return MinibertError(f"cannot open {self.model}: in its {self.file}, {setting}, and {reason}")


def _show(value: object) -> str:
    text = repr(value) if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= 60 else f"{text[:60]}..."
