"""The source hash covers the trainer and the user's files, and ignores their formatting."""

import subprocess
import sys
from pathlib import Path

import pytest

from mia.banks import source_hash
from mia.errors import InputError
from mia.files import list_source_files

ROOT = Path(__file__).parents[3]


def test_source_hash_covers_trainer_imports_and_heavy_libraries_load_lazily():
    script = """
import sys
from mia.banks.source_hash import hash_model_source
hash_model_source("small_mlp")
assert "torch" not in sys.modules
from mia.training.trainer import train_models
print(*(name for name in sys.modules if name.startswith("mia.training.")))
from tests.support.reference_training import COLOUR, SAMPLE, make_config
for model, optimiser in (("small_mlp", "sgd"), ("small_cnn", "adam"), ("vgg3", "adam")):
    config = make_config(model, COLOUR, optimiser=optimiser, learning_rate=0.001)
    list(train_models(config, [0], [SAMPLE]))
assert not {"numba", "torch._dynamo", "torchvision"} & set(sys.modules)
"""
    imported = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    hashed = list_source_files(ROOT / "mia", source_hash.TRAINER_PATTERNS)
    hashed_names = {".".join(path.relative_to(ROOT).with_suffix("").parts) for path in hashed}
    assert set(imported) - hashed_names == {"mia.training.backends"}


def test_source_hash_is_stable_across_python_versions(tmp_path):
    (tmp_path / "a.py").write_text(
        'import os\nfrom a import b\ndef f(x):\n    return f"{x:>{b}}"\n'
    )
    # As Python 3.11 computes it, whose syntax tree has other fields.
    assert source_hash.hash_source_files([tmp_path / "a.py"]).startswith("5c58c80e61499fa6")


def test_source_hash_ignores_comments_but_not_code(tmp_path):
    def compute_hash(text):
        (tmp_path / "a.py").write_text(text)
        return source_hash.hash_source_files([tmp_path / "a.py"])

    plain = compute_hash("def f(x):\n    return x + 1\n")
    assert plain == compute_hash('"""A."""\n# B\ndef f( x ):\n  """C."""\n  return (x + 1)  # D\n')
    edits = ["1.0", "0", "None", "''", "f'{x}'", "f'{x:3}'", "True"]
    assert (
        len({plain, *(compute_hash(f"def f(x):\n    return x + {edit}\n") for edit in edits)}) == 8
    )
    assert source_hash.hash_model_source("small_mlp") != source_hash.hash_model_source("paper_mlp")
    with pytest.raises(InputError, match="line 1"):
        compute_hash("def f(:\n")


def test_user_source_hash_follows_imports_and_ignores_location(tmp_path, monkeypatch):
    files = {
        "lab/__init__.py": "",
        "lab/nets/net.py": "import os, torch\nfrom .. import blocks\nraise SystemExit\n",
        "lab/blocks.py": "def f():\n    from widths import WIDE\n    import lab.nets.net\n",
        "widths.py": "WIDE = 3\n",
        "unused.py": "",
    }

    def compute_hash(directory, **edits):
        for name, text in files.items():
            path = tmp_path / directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text + edits.get(path.stem, ""))
        monkeypatch.chdir(tmp_path / directory)
        return source_hash.hash_model_source("lab.nets.net:build")

    first = compute_hash("a")
    assert len(source_hash.list_user_sources("lab.nets.net:build")) == 4
    assert compute_hash("b", unused="x = 1") == first
    assert compute_hash("c", widths="x = 1") != first
    assert compute_hash("d", blocks="x = 1") != first
