import re
from typing import get_args

from d2fab.design.schema import Design
from d2fab.design.values import Table


def keys_of(table, prefix=""):
    for name, field in table.model_fields.items():
        kinds = (field.annotation, *get_args(field.annotation))
        inner = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Table)]
        yield from keys_of(inner[0], f"{prefix}{name}.") if inner and name != "errors" else [prefix + name]


def test_every_design_key_is_documented(repository):
    pages = {page.name: page.read_text(encoding="utf-8") for page in (repository / "docs").glob("*.md")}
    documented = set(re.findall(r"^\| `([\w.*]+)`", "\n".join(pages.values()), re.MULTILINE))
    documented |= {f"process.{key}" for key in re.findall(r"^\| `(\w+)`", pages["tolerance.md"], re.MULTILINE)}
    documented |= {key.replace("*", name) for key in documented for name in ("stl", "gds", "slm")}
    assert set(keys_of(Design)) - documented == set()
