"""Render the docstrings of the public API and of the settings as Markdown."""

import inspect
import json
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import griffe
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

import receval
from receval.config.conventions import Convention
from receval.config.dates import Window
from receval.config.job import JobSettings, Segments, Statistics, Tracking
from receval.config.off_policy import OffPolicySettings, Policy
from receval.config.outputs import Output
from receval.config.ranking import CustomMetric, MetricOptions, RankingSettings
from receval.config.sources import Source
from receval.config.splits import SplitRules

API_GROUPS = {
    "Evaluation": ["evaluate", "evaluate_logged", "compare", "read_config", "Result"],
    "Model selection": ["split", "folds", "Split", "baseline", "backtest", "tune", "Tuned"],
    "Stored runs": ["load", "history", "diff", "Diff", "accept", "prune"],
    "Drop-in functions": ["weighted_recall", "precision_recall_by_user"],
    "Errors": [
        "Error",
        "ConfigError",
        "InputError",
        "SetupError",
        "StoreError",
        "EmptyDay",
        "GateFailed",
        "StepFailed",
        "Notice",
    ],
}
SETTINGS_GROUPS: dict[str, type[BaseModel]] = {
    "Settings of every run": JobSettings,
    "Settings of `evaluate`": RankingSettings,
    "Settings of `evaluate_logged`": OffPolicySettings,
    "Keys of a source": Source,
    "Keys of an output": Output,
    "Keys of `window`": Window,
    "Keys of `split`": SplitRules,
    "Keys of `segments`": Segments,
    "Keys of `statistics`": Statistics,
    "Keys of `convention`": Convention,
    "Keys of `metric_options`": MetricOptions,
    "Keys of a custom metric": CustomMetric,
    "Keys of a policy": Policy,
    "Keys of `mlflow`": Tracking,
}
_LINE_WIDTH = 100


def render_api_reference() -> str:
    blocks = []
    for title, names in API_GROUPS.items():
        blocks.append(f"## {title}")
        for name in names:
            blocks += _render_object(name, getattr(receval, name), heading="###")
    return "\n\n".join(blocks)


def render_settings_reference() -> str:
    blocks = []
    for title, settings_type in SETTINGS_GROUPS.items():
        inherited = settings_type.__base__.model_fields
        rows = [
            (f"`{name}`", field.description or "", _format_default(field))
            for name, field in settings_type.model_fields.items()
            if name not in inherited
        ]
        blocks += [f"## {title}", _render_table(["Name", "Meaning", "Default"], rows)]
    return "\n\n".join(blocks)


def _render_object(name: str, value: Any, heading: str) -> Iterator[str]:
    yield f"{heading} `{name}`"
    if inspect.isfunction(value):
        yield f"```text\n{_format_signature(name, value)}\n```"
    yield from _render_docstring(inspect.getdoc(value) or "")
    if inspect.isclass(value):
        yield from _render_members(name, value)


def _render_members(class_name: str, public_class: type) -> Iterator[str]:
    """Render the documented properties as one table, and then each documented method."""
    properties = []
    methods = {}
    for name, member in vars(public_class).items():
        if (name.startswith("_") and name != "__getitem__") or not member.__doc__:
            continue
        if inspect.isfunction(member):
            methods[name] = member
        elif hasattr(member, "__get__"):
            properties.append((f"`{name}`", _format_property_docstring(member.__doc__)))
    if properties:
        yield _render_table(["Property", "Meaning"], properties)
    for name, method in methods.items():
        yield from _render_object(f"{class_name}.{name}", method, heading="####")


def _render_docstring(text: str) -> Iterator[str]:
    for section in griffe.Docstring(text).parse("google", warnings=False, returns_multiple_items=False):
        match section:
            case griffe.DocstringSectionText():
                yield section.value
            case griffe.DocstringSectionParameters() | griffe.DocstringSectionAttributes():
                label = "Parameter" if isinstance(section, griffe.DocstringSectionParameters) else "Attribute"
                rows = [(f"`{entry.name}`", entry.description) for entry in section.value]
                yield _render_table([label, "Meaning"], rows)
            case griffe.DocstringSectionReturns():
                yield f"**Returns:** {section.value[0].description}"
            case griffe.DocstringSectionRaises():
                rows = [(f"`{error.annotation}`", error.description) for error in section.value]
                yield _render_table(["Raises", "Condition"], rows)
            case griffe.DocstringSectionAdmonition(title="Example"):
                example = section.value.contents
                yield f"```pycon\n{example}\n```" if example.startswith(">>>") else example
            case _:
                raise ValueError(f"unsupported docstring section {section.kind} in: {text[:60]}")


def _format_property_docstring(text: str) -> str:
    """Turn a `Raises:` section into a sentence, so that the docstring fits a table cell."""
    return re.sub(r"Raises:\s+(\w+): (\w)", lambda match: f"It raises `{match[1]}` {match[2].lower()}", text)


def _format_signature(name: str, function: Any) -> str:
    """Return the signature without annotations, whose type aliases mean nothing outside the source."""
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=inspect.Parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    unannotated = signature.replace(parameters=parameters, return_annotation=inspect.Signature.empty)
    return textwrap.fill(f"{name}{unannotated}", _LINE_WIDTH, subsequent_indent="    ")


def _format_default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if isinstance(default, BaseModel) or default in (None, [], {}):
        return ""
    return f"`{json.dumps(to_jsonable_python(default))}`"


def _render_table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    lines = ["| " + " | ".join(header) + " |", "|---" * len(header) + "|"]
    for row in rows:
        lines.append("| " + " | ".join(" ".join(cell.split()) for cell in row) + " |")
    return "\n".join(lines)
