"""Hash the source code that determines a trained model, without running any of it."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path

from mia.errors import InputError
from mia.files import list_source_files
from mia.study.recipe import BUILT_IN_MODELS

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# With its architecture's file, these determine the content of a model's shard.
TRAINER_PATTERNS = (
    *("banks/evaluation_rows.py", "banks/sampling.py", "data/splits.py", "training/backends/*.py"),
    *("training/batches.py", "training/config.py", "training/inference.py", "training/models.py"),
    *("training/optimizer.py", "training/schedule.py", "training/shards.py"),
    *("training/torch_state.py", "training/trainer.py", "training/user_training.py"),
    "user_code.py",
)


def hash_model_source(model: str) -> str:
    """Hash the trainer and the architecture `model`: a name, or `package.module:function`."""
    if model in BUILT_IN_MODELS:
        architecture = [PACKAGE_DIRECTORY / "training" / "architectures" / f"{model}.py"]
    else:
        architecture = list_user_sources(model)
    return hash_source_files(
        [*list_source_files(PACKAGE_DIRECTORY, TRAINER_PATTERNS), *architecture]
    )


def hash_source_files(paths: Iterable[Path | str]) -> str:
    """Hash the files `paths`, ignoring their location, comments, layout and Python version."""
    parts = (_hash_source(_read_source(Path(path))) for path in paths)
    return hashlib.sha256("".join(parts).encode()).hexdigest()


def list_user_sources(model: str, kind: str = "Model") -> list[Path]:
    """Return the file that defines `model`, and the user's files that it imports, transitively.

    `kind` starts the message for a missing module.
    """
    name, _, function = model.partition(":")
    if not all(part.isidentifier() for part in (*name.split("."), function)):
        raise InputError(
            f"Unknown model {model!r}. Use one of {', '.join(BUILT_IN_MODELS)}, or "
            "package.module:function for your own."
        )
    files = dict(_resolve_module_files(name))
    if name not in files:
        raise InputError(
            f"{kind} {model}: no module {name} in the working directory or on Python's "
            "path. Run from the directory that holds it, or install it."
        )
    pending = list(files)
    while pending:
        importer = pending.pop()
        for imported in _iter_imports(importer, files[importer]):
            for module, path in _resolve_module_files(imported):
                is_user_module = module.split(".")[0] == name.split(".")[0] or not _is_library(
                    module, path
                )
                if not is_user_module:
                    break
                if module not in files:
                    files[module] = path
                    pending.append(module)
    return [files[module] for module in sorted(files)]


def _resolve_module_files(name: str) -> Iterator[tuple[str, Path]]:
    """Yield (module, file) for each package that importing `name` runs, then for `name` itself."""
    search_paths = [*sys.path, str(Path.cwd())]
    parts = name.split(".")
    for depth, part in enumerate(parts, 1):
        spec = PathFinder.find_spec(part, search_paths)
        if spec is None:
            return
        if spec.origin and spec.origin.endswith(".py"):
            yield ".".join(parts[:depth]), Path(spec.origin)
        search_paths = list(spec.submodule_search_locations or [])


def _iter_imports(name: str, path: Path) -> Iterator[str]:
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    for node in ast.walk(ast.parse(_read_source(path))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= package.count(".") + bool(package):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def _is_library(module: str, path: Path) -> bool:
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    standard = path.is_relative_to(sysconfig.get_path("stdlib"))
    return bool(installed) or standard or module.split(".")[0] == "mia"


def _read_source(path: Path) -> bytes:
    source = path.read_bytes()
    try:
        _hash_source(source)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}.") from error
    return source


@cache
def _hash_source(source: bytes) -> str:
    return hashlib.sha256(_serialize_ast(ast.parse(source)).encode()).hexdigest()


def _serialize_ast(node: object) -> str:
    """Serialise `node` as `ast.dump` does, less docstrings and version-dependent fields."""
    if isinstance(node, list):
        return ",".join(filter(None, map(_serialize_ast, node)))
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return ""
    if isinstance(node, ast.JoinedStr):
        parts = [part for part in node.values if getattr(part, "value", 1) != ""]
        return f"f({_serialize_ast(parts)})"
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = (
        (key, value)
        for key, value in ast.iter_fields(node)
        if value not in (None, []) and key != "is_lazy"
    )
    content = ";".join(f"{key}={_serialize_ast(value)}" for key, value in fields)
    return f"{type(node).__name__}({content})"
