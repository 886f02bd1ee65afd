import re

from d2fab.design.file import dotted_keys


def test_every_design_key_is_documented(repository, plan_with):
    design_page, tolerance_page = (
        (repository / "docs" / name).read_text(encoding="utf-8") for name in ("design-file.md", "tolerance.md")
    )
    documented = set(re.findall(r"`([\w.]+)`", design_page))
    documented |= {f"process.{key}" for key in re.findall(r"^\| `(\w+)`", tolerance_page, re.MULTILINE)}
    assert set(dotted_keys(plan_with().design)) <= documented
