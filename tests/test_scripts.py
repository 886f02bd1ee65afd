"""The benchmarks and tools are too slow to run here, but what they import from d2fab must exist."""

import ast
import pkgutil


def names_from_d2fab(script):
    for node in ast.walk(ast.parse(script.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("d2fab"):
            yield from ((node.module, each.name) for each in node.names)


def exists(module, name):
    """A name is an attribute of its module, or else a module of that package."""
    for spelling in (f"{module}:{name}", f"{module}.{name}"):
        try:
            pkgutil.resolve_name(spelling)
        except (ImportError, AttributeError):
            continue
        return True
    return False


def test_every_name_that_a_script_imports_exists(repository):
    scripts = [*repository.glob("benchmarks/**/*.py"), *repository.glob("tools/*.py")]
    imported = [(script.name, *each) for script in scripts for each in names_from_d2fab(script)]
    assert imported
    assert [each for each in imported if not exists(*each[1:])] == []
    assert not exists("d2fab.compiler.stored", "no_such_name")
