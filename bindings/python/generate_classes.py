"""Writes the package's layers, updaters and schedules from the config schema.

usage: generate_classes.py PROGRAM FOLDER
"""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Schema = dict[str, Any]

# The C++ names, where no rule gives them.
SPELLINGS = {"gru": "GRU", "lrn": "LRN", "lstm": "LSTM", "rmsprop": "RmsProp"}
SIMPLE_TYPES = {"boolean": "bool", "integer": "int", "number": "float", "string": "str"}

HEADER = '''"""The {module} of a config, which docs/{page} describes.

The build writes this file from the config schema. A field that is None is left to the config.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Literal

from ._json import Part
{imports}

class {base}(Part):
    """The base of this module's classes."""
'''


@dataclass(frozen=True)
class Family:
    module: str
    base: str
    page: str
    schema: Schema
    imports: str = ""


def class_name(type_name: str) -> str:
    words = "".join(word.capitalize() for word in type_name.split("_"))
    return SPELLINGS.get(type_name, re.sub(r"(\d)d$", r"\1D", words))


def annotations_of(schema: Schema) -> list[str]:
    if "enum" in schema:
        return [f"Literal[{', '.join(map(json.dumps, schema['enum']))}]"]
    if "type" not in schema:
        return list(dict.fromkeys(a for form in schema["anyOf"] for a in annotations_of(form)))
    if schema["type"] == "array":
        return [f"Sequence[{' | '.join(annotations_of(schema['items']))}]"]
    if schema["type"] == "object":
        return ["Schedule"] if "cosine" in schema["properties"]["type"]["enum"] else []
    return [SIMPLE_TYPES[schema["type"]]]


def class_for(form: Schema, base: str) -> str:
    """The required fields come first, and only they may be given by position."""
    fields = dict(form["properties"])
    type_name = fields.pop("type")["const"]
    required = form.get("required", [])
    lines = [
        "@dataclass(repr=False)",
        f"class {class_name(type_name)}({base}):",
        f'    """A config\'s {{"type": "{type_name}"}}."""',
        "",
        f'    type: ClassVar[str] = "{type_name}"',
    ]
    for name in required:
        lines.append(f"    {name}: {' | '.join(annotations_of(fields.pop(name)))}")
    lines.append("    _: KW_ONLY")
    for name, schema in fields.items():
        types = annotations_of(schema) + ([] if "default" in schema else ["None"])
        lines.append(f"    {name}: {' | '.join(types)} = {schema.get('default')!r}")
    return "\n".join(lines) + "\n"


def module_for(family: Family) -> str:
    forms = [case["then"] for case in family.schema["allOf"]]
    names = [class_name(form["properties"]["type"]["const"]) for form in forms]
    header = HEADER.format(**vars(family))
    classes = [class_for(form, family.base) for form in forms]
    return "\n\n".join([header, *classes, f"__all__ = {sorted([family.base, *names])!r}\n"])


def main(program: str, folder: str) -> None:
    network = json.loads(subprocess.check_output([program, "schema"]))["properties"]["network"]
    updater = network["properties"]["updater"]
    schedule = updater["allOf"][0]["then"]["properties"]["learning_rate"]["anyOf"][1]
    for family in (
        Family("layers", "Layer", "layer-catalogue.md", network["properties"]["layers"]["items"]),
        Family("updaters", "Updater", "config.md", updater, "from .schedules import Schedule\n"),
        Family("schedules", "Schedule", "config.md", schedule),
    ):
        Path(folder, f"{family.module}.py").write_text(module_for(family))


if __name__ == "__main__":
    main(*sys.argv[1:])
