"""Form fields that the pages for workspaces and volumes share."""

import io
from collections.abc import Callable, Iterable
from typing import Any

from django import forms
from dotenv.parser import parse_stream

IDLE_TIMEOUTS_S = (300, 900, 3600, 4 * 3600, 86400, 0)


def duration(seconds: int) -> str:
    units = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
    count, unit = next((seconds // size, unit) for unit, size in units if seconds % size == 0)
    return f"{count} {unit}{'s' * (count != 1)}"


def idle_timeout(seconds: int) -> str:
    return f"After {duration(seconds)}" if seconds else "Never"


def delay(seconds: int | None) -> str:
    return "Never" if seconds is None else f"After {duration(seconds)}" if seconds else "At once"


def mebibytes(size_mib: int) -> str:
    return f"{size_mib / 1024:g} GiB" if size_mib >= 1024 and size_mib % 512 == 0 else f"{size_mib} MiB"


def numbers(label: str, values: Iterable[int], describe: Callable[[int], str], **options: Any) -> forms.Field:
    choices = [(value, describe(value)) for value in dict.fromkeys(values)]
    return forms.TypedChoiceField(label=label, choices=choices, coerce=int, **options)


class Lines(forms.CharField):
    def __init__(self, label: str, placeholder: str, help_text: str) -> None:
        widget = forms.Textarea({"rows": 3, "class": "mono", "spellcheck": "false", "placeholder": placeholder})
        super().__init__(label=label, help_text=help_text, required=False, widget=widget)

    def text(self, value: Any) -> str:
        return str(super().clean(value)).removeprefix("\ufeff").replace("\r\n", "\n")


class Environment(Lines):
    def __init__(self, label: str = "Environment variables") -> None:
        super().__init__(label, "NAME=value", "One a line, or paste a .env file. Values are not shown again.")

    def clean(self, value: Any) -> dict[str, str]:
        variables = {}
        for line in parse_stream(io.StringIO(self.text(value))):
            if line.error or (line.key and line.value is None):
                raise forms.ValidationError(f"Write {line.original.string.strip()[:40]!r} as NAME=value.")
            if line.key:
                variables[line.key] = line.value or ""
        return variables


class Labels(Lines):
    def __init__(self) -> None:
        super().__init__("Labels", "project=atlas", "One key=value a line. Lists and usage can be narrowed by them.")

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(map("=".join, value.items())) if isinstance(value, dict) else value

    def has_changed(self, initial: Any, data: Any) -> bool:
        return self.text(self.prepare_value(initial)) != self.text(data)

    def clean(self, value: Any) -> dict[str, str]:
        pairs = (line.partition("=") for line in self.text(value).split("\n") if line.strip())
        return {key.strip(): label.strip() for key, _, label in pairs}
