"""Our own files: checked against a model, with every mistake an error. No message quotes a secret's value."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, GetCoreSchemaHandler, ValidationError
from pydantic_core import CoreSchema, ErrorDetails, core_schema

from handlers.files.document import Node
from handlers.files.findings import BrokenFile, Finding, error, in_order, only_warnings, phrase, suggestion
from handlers.texts import Text

Steps = tuple[str | int, ...]
MOST_ERRORS = 50

_PHRASES = {
    "missing": "missing_key",
    "greater_than_equal": "too_small",
    "literal_error": "needs_choice",
    "bool_parsing": "needs_boolean",
    "bool_type": "needs_boolean",
    "string_type": "needs_text",
    "too_short": "needs_value",
    "string_too_short": "needs_value",
    **dict.fromkeys(("int_parsing", "int_type", "int_from_float"), "needs_number"),
    **dict.fromkeys(("list_type", "tuple_type", "set_type", "frozen_set_type"), "needs_list"),
    **dict.fromkeys(("dict_type", "model_type"), "needs_mapping"),
}


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, hide_input_in_errors=True, str_strip_whitespace=True
    )


class Invalid(ValueError):
    """Raised by a validator that has a sentence of its own. `steps` lead from its value to the line at fault."""

    def __init__(self, text: Text, *steps: str | int) -> None:
        super().__init__(text)
        self.text = text
        self.steps = steps

    def __str__(self) -> str:
        return self.text.render()


@dataclass(frozen=True, slots=True)
class ReadAs:
    """Marks a field that is kept as written, but must be valid as this model."""

    model: type[BaseModel]

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._check, handler(source))

    def _check(self, value: object) -> object:
        self.model.model_validate(value)
        return value


def as_boolean(value: object) -> bool | None:
    words = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
    return words.get(str(value).strip().lower()) if isinstance(value, str | bool) else None


AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


def validate[Model: BaseModel](model: type[Model], path: str, root: Node) -> Model:
    repeats = [repeat for node in root.walk() for repeat in node.repeats]
    findings = [error(path, line, "repeated_key", key=_shown(key)) for key, line in repeats[:MOST_ERRORS]]
    data = root.data()
    # `{frozen:true}` is an unknown key with no value, and must not pass as an absent one.
    if data != (with_empty_keys := root.data(empty_keys=True)):
        try:
            model.model_validate(with_empty_keys)
        except ValidationError as problem:
            findings += explain(model, problem, path, root, only="extra_forbidden")
    try:
        result = model.model_validate({} if data is None else data)
    except ValidationError as problem:
        raise BrokenFile(in_order(findings + explain(model, problem, path, root))) from None
    only_warnings(in_order(findings))
    return result


def explain(
    model: type[BaseModel], problem: ValidationError, path: str, root: Node | None, only: str = ""
) -> list[Finding]:
    details = [each for each in problem.errors(include_url=False, include_input=False) if only in ("", each["type"])]
    findings = []
    for detail in details[:MOST_ERRORS]:
        # pydantic also calls a list too short when its only rows were refused.
        if detail["type"] == "too_short" and any(other["loc"][:-1] == detail["loc"] for other in details):
            continue
        steps, text = _describe(model, detail)
        findings.append(Finding(path, root.at(*steps).line if root else None, text, is_error=True))
    return findings


def _describe(model: type[BaseModel], detail: ErrorDetails) -> tuple[Steps, Text]:
    steps, context = detail["loc"], detail.get("ctx", {})
    if isinstance(own := context.get("error"), Invalid):
        return steps + own.steps, own.text
    names = [step for step in steps if isinstance(step, str) and step != "[key]"]
    if not names and detail["type"] == "model_type":
        return steps, phrase("not_settings")
    key = _shown(names[-1]) if names else ""
    if detail["type"] == "extra_forbidden":
        return steps, phrase("unknown_key", key=key, hint=suggestion(key, _keys_at(model, steps[:-1])))
    if known := _PHRASES.get(detail["type"]):
        return steps, phrase(known, key=key, least=context.get("ge"), choices=context.get("expected"))
    return steps, phrase("invalid", key=key, problem=detail["msg"].removeprefix("Value error, ").rstrip("."))


def _shown(key: str) -> str:
    """In `{token:abc}` YAML takes the secret for a part of the key."""
    return re.sub(r"(?s)(?<=\S)([:：= ]).+", r"\1…", key)


def _keys_at(annotation: Any, steps: Sequence[str | int]) -> list[str]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Annotated, Union, UnionType):
        return _keys_at(next(each for each in arguments if each is not NoneType), steps)
    if origin:
        return _keys_at([each for each in arguments if each is not ...][-1], steps[1:])
    fields = {field.alias or name: field for name, field in getattr(annotation, "model_fields", {}).items()}
    if steps and steps[0] in fields:
        field = fields[steps[0]]
        models = [mark.model for mark in field.metadata if isinstance(mark, ReadAs)]
        return _keys_at(models[0] if models else field.annotation, steps[1:])
    return list(fields)
