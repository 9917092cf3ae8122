import ast
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
# A layer may import only those before it.
LAYERS = (
    *(
        "errors",
        "files",
        "user_code",
        "study",
        "data",
        "banks",
        "training",
        "audit_data",
        "attacks",
        "statistics",
        "scoring",
        "analysis",
    ),
    *("results", "report", "audit_notes", "audit", "api", "workflow", "cli"),
)


def list_imports(package):
    for path in (ROOT / package).rglob("*.py"):
        module = path.relative_to(ROOT).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((module, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                yield from ((module, [*node.module.split("."), a.name]) for a in node.names)


def test_imports_follow_layer_order():
    for module, name in list_imports("mia"):
        if name[0] == "mia" and not module[1].startswith("__"):
            assert LAYERS.index(name[1]) <= LAYERS.index(module[1]), (module, name)


def test_reference_code_is_isolated_and_has_one_importer():
    assert not [name for _, name in list_imports("reference_code_compat") if name[0] == "mia"]
    users = {module for module, name in list_imports("mia") if name[0] == "reference_code_compat"}
    assert users == {("mia", "scoring", "options")}


def test_only_training_imports_torch():
    assert {module[1] for module, name in list_imports("mia") if name[0] == "torch"} == {"training"}


def test_api_imports_neither_torch_nor_snakemake():
    script = (
        "import sys, mia; assert 'numpy' not in sys.modules; mia.audit_arrays; "
        "assert 'pandas' in sys.modules and not {'torch', 'snakemake'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
