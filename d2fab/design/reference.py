"""The design file described from its schema: as a JSON Schema for editors, and as the manual's reference page.

After a change of keys, run `python -m d2fab.design.reference > docs/reference.md`.
"""

import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from d2fab.design.schema import Design
from d2fab.design.units import format_angle, format_length, format_power

_QUANTITIES = {"length": format_length, "angle": format_angle, "power": format_power}
_WORDS = {"integer": "whole number", "boolean": "true or false", "string": "text", "object": "table"}
_BOUNDS = {"minimum": "from", "exclusiveMinimum": "over", "maximum": "to", "exclusiveMaximum": "to under"}
_PREFACE = """# Design reference

Every key of [the design file](design-file.md). This page is generated from the schema.
A key with no default is required.
"""


class _AsTyped(GenerateJsonSchema):
    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        """TOML has no null."""
        return self.generate_inner(schema["schema"])

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        inner = super().function_before_schema(schema)
        if schema["function"]["function"].__name__ != "one_or_list":
            return inner
        return {"anyOf": [inner.get("items") or inner["prefixItems"][0], inner]}


def json_schema() -> dict[str, Any]:
    """No key is required, since a base file or a preset may give it."""
    whole = Design.model_json_schema(schema_generator=_AsTyped)
    whole["properties"] = {"base": {"type": "string"}} | whole["properties"]
    tree = _resolved(whole, whole.pop("$defs"))
    notes = _notes()
    for key, field in _fields(tree):
        field["description"] = re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", notes[key]["meaning"])
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "d2fab design"} | tree


def reference_page() -> str:
    notes, sections = _notes(), dict[str, list[str]]()
    for key, field in _fields(json_schema()):
        default = notes[key].get("default") or (f"`{json.dumps(field['default'])}`" if "default" in field else "")
        row = f"| `{key}` | {_values(field)} | {default} | {notes[key]['meaning']} |\n"
        sections.setdefault(key.rpartition(".")[0], []).append(row)
    head = "| key | values | default | meaning |\n|---|---|---|---|\n"
    return _PREFACE + "".join(
        f"\n## {name or 'At the top'}\n\n{head}{''.join(rows)}" for name, rows in sections.items()
    )


def _notes() -> dict[str, dict[str, str]]:
    return tomllib.loads(Path(__file__).with_name("keys.toml").read_text(encoding="utf-8"))


def _resolved(node: Any, definitions: dict[str, Any]) -> Any:
    """With every reference written out, since one table may serve under two keys."""
    if not isinstance(node, dict):
        return [_resolved(each, definitions) for each in node] if isinstance(node, list) else node
    node = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else node
    dropped = ("title", "description", "required", *["default"] * (node.get("default") is None))
    result = {key: _resolved(value, definitions) for key, value in node.items() if key not in dropped}
    if isinstance(node.get("default"), float) and node.get("format") in _QUANTITIES:
        result["default"] = _QUANTITIES[node["format"]](node["default"])
    return result


def _fields(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    for name, field in table["properties"].items():
        yield from _fields(field, f"{prefix}{name}.") if "properties" in field else [(prefix + name, field)]


def _values(field: dict[str, Any]) -> str:
    if "anyOf" in field:
        return ", or ".join(dict.fromkeys(map(_values, field["anyOf"])))
    if choices := field.get("enum") or ("const" in field and [field["const"]]):
        return ", ".join(f"`{json.dumps(each)}`" for each in choices)
    if field["type"] == "array":
        return "list"
    bounds = (f"{word} {field[key]:,}".removesuffix(".0") for key, word in _BOUNDS.items() if key in field)
    return " ".join([field.get("format") or _WORDS.get(field["type"], field["type"]), *bounds])


if __name__ == "__main__":
    print(reference_page(), end="")
