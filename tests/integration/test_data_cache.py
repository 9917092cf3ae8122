"""The imports of the data set cache, observed in a new interpreter."""

import os
import subprocess
import sys

from mia.data.cache import prepare_dataset
from mia.study.data_source import DataSource

PROGRAM = """
import sys, pathlib
from mia.data.cache import DataSource, prepare_dataset
prepare_dataset(DataSource(name='file', path='data.csv', label='kind'), pathlib.Path('cache'))
print({'pandas', 'pyarrow', 'sklearn', 'torch', 'torchvision'} & set(sys.modules))
"""


def test_prepare_dataset_on_cache_hit_imports_no_large_library(tmp_path):
    (path := tmp_path / "data.csv").write_text("a,kind\n0.5,ant\n1.5,bee\n2.5,bee\n-0.5,ant\n")
    prepare_dataset(DataSource(name="file", path=path, label="kind"), tmp_path / "cache")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment)
    assert output.strip() == b"set()"
