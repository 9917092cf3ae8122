"""Planning, partitioning, training jobs and cleanup, without Snakemake."""

import ast
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from mia.banks.store import Shard
from mia.errors import InputError
from mia.files import list_source_files
from mia.study.loader import Options
from mia.workflow import code_hashes, costs, partition, planner, torch_process, worker
from mia.workflow.cleanup import clean_work_directory, record_usage
from mia.workflow.context import check_device, check_disk_space
from mia.workflow.environment import PACKAGE_DIRECTORY
from mia.workflow.plan import STORE, Job, ShardSpec
from mia.workflow.planner import draft_plan

USER_MODEL = """\
from pathlib import Path

import torch

def build(shape, classes):
    layer = torch.nn.Linear(shape[0], classes)
    torch.nn.init.constant_(layer.bias, float(Path("bias.txt").read_text()))
    return layer
"""


@pytest.fixture(autouse=True)
def temporary_cwd(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        planner, "call_torch_process", lambda _, *arguments: torch_process.probe_recipes(*arguments)
    )
    monkeypatch.setattr(planner, "inspect_gpus", lambda: (0, "no GPU"))


@pytest.fixture
def draft_user_plan(monkeypatch):
    """A function that plans a small study of a user's model, whose bias is read from bias.txt."""
    monkeypatch.setattr(sys, "path", [*sys.path, str(Path.cwd())])
    monkeypatch.delitem(sys.modules, "bias_model", raising=False)
    Path("bias_model.py").write_text(USER_MODEL)
    Path("bias.txt").write_text("0")
    np.savez("data.npz", x=np.random.default_rng(0).normal(size=(99, 5)), y=np.arange(99) % 3)

    def draft_user_plan(name="study.yaml", seed=0):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(
            f"data: {Path('data.npz').absolute()}\nseed: {seed}\ntrain_sizes: 20\nn_models: 2\n"
            "recipe: {model: 'bias_model:build', learning_rate: 0.1, batch_size: 10, epochs: 1}"
        )
        return draft_plan(Options(study=name))

    return draft_user_plan


@pytest.mark.parametrize(
    ("study", "options", "message"),
    [
        ("", {"study": "quik"}, "unknown study 'quik'. Did you mean 'quick'?"),
        ("", {"study": "absent.yaml"}, "absent.yaml: no such study file"),
        ("", {"study": "mnist-mlp", "data": "absent.npz"}, "absent.npz: no such file"),
        ("target: 3", {}, "unknown key 'target'. Did you mean 'targets'?"),
        ("train_sizes: 5000", {}, "Set train_sizes to at most 3,428"),
        ("recipe: {model: resnet}", {}, "Unknown model 'resnet'"),
        ("recipe: {model: small_cnn}", {}, "needs images"),
        ("recipe: {augment: weak}", {}, "augment: none"),
    ],
)
def test_draft_plan_rejects_bad_settings(study, options, message):
    Path("study.yaml").write_text(f"extends: quick\n{study}")
    with pytest.raises(InputError) as error:
        draft_plan(Options(**{"study": "study.yaml"} | options))
    assert message in str(error.value)


def test_draft_plan_rejects_users_own_work_directory():
    Path("work/results").mkdir(parents=True)
    with pytest.raises(InputError, match="was not created by mia"):
        draft_plan(Options(study="quick"))


@pytest.mark.parametrize(("reason", "expected"), [(None, "cuda"), ("its losses differ", "cpu")])
def test_auto_device_falls_back_to_cpu_if_gpu_check_fails(monkeypatch, capsys, reason, expected):
    monkeypatch.setattr(planner, "inspect_gpus", lambda: (1, reason))
    assert draft_plan(Options(study="quick")).study.device == expected
    assert ("its losses differ" in capsys.readouterr().err) == bool(reason)


def test_check_device_requires_gpu_only_while_models_are_missing(monkeypatch):
    monkeypatch.setattr("mia.workflow.context.inspect_gpus", lambda: (0, "no GPU"))
    plan = draft_plan(Options(study="quick", device="cuda"))
    with pytest.raises(InputError, match="device=cuda: no GPU"):
        check_device(plan)
    monkeypatch.setattr(type(STORE), "list_valid_shards", lambda *_: [Shard(Path(), 0, 999)])
    check_device(plan)


@pytest.mark.parametrize(("study", "maximum"), [("quick", 1), ("mnist-laptop", 255)])
def test_draft_times_trainer_on_values_in_range_of_its_data_set(study, maximum):
    dataset = draft_plan(Options(study=study)).load_dataset()
    assert (dataset.x.min(), dataset.x.max()) == (0, maximum)
    assert (dataset.scale == np.float32(1 / maximum)).all()


def test_cluster_job_rejects_gpu_that_fails_check(draft_user_plan, monkeypatch):
    plan = draft_user_plan()
    update = {"jobs": {"a": Job(shards=[ShardSpec(0, 0, 1, 0)])}, "is_cluster_run": True}
    update["study"] = plan.study.model_copy(update={"device": "cuda"})
    monkeypatch.setattr(worker, "count_gpus", lambda: 1)
    monkeypatch.setattr(worker, "check_gpu", lambda: "its losses differ")
    with pytest.raises(InputError, match="its losses differ"):
        worker.Worker(plan.model_copy(update=update), "a").run()


def test_user_model_keys_change_with_file_that_it_reads(draft_user_plan):
    original = draft_user_plan()
    Path("bias.txt").write_text("1")
    edited = draft_user_plan()
    assert edited.key != original.key
    assert not edited.banks.keys() & original.banks.keys()
    Path("bias.txt").write_text("0")
    assert draft_user_plan().key == original.key


def test_keys_change_with_data_content(draft_user_plan):
    original = draft_user_plan()
    np.savez("data.npz", x=np.random.default_rng(1).normal(size=(99, 5)), y=np.arange(99) % 3)
    edited = draft_user_plan()
    assert edited.key != original.key
    assert not edited.banks.keys() & original.banks.keys()


def test_worker_stores_nothing_if_user_model_changed_after_planning(draft_user_plan):
    plan = draft_user_plan().model_copy(update={"jobs": {"a": Job(shards=[ShardSpec(0, 0, 1, 0)])}})
    Path("bias.txt").write_text("1")
    with pytest.raises(InputError, match="different structure or initial weights"):
        worker.Worker(plan, "a").run()
    assert not list(STORE.root.rglob("*.npz"))
    Path("bias.txt").write_text("0")
    worker.Worker(plan, "a").run()
    assert len(list(STORE.root.rglob("*.npz"))) == 1


def test_clean_keeps_banks_of_two_studies_with_same_stem(draft_user_plan):
    plans = [draft_user_plan("a/study.yaml"), draft_user_plan("b/study.yaml", seed=1)]
    directories = [STORE.get_directory(next(iter(plan.banks))) for plan in plans]
    for plan, directory in zip(plans, directories, strict=True):
        directory.mkdir(parents=True)
        record_usage(plan, plan.study_file)
    clean_work_directory([])
    assert [directory.exists() for directory in directories] == [True, True]
    with pytest.raises(InputError, match="Several studies are named 'study'"):
        clean_work_directory(["study"])
    clean_work_directory(["a/study.yaml"])
    assert [directory.exists() for directory in directories] == [False, True]


def list_models(plan, jobs):
    keys = list(plan.banks)
    shards = (shard for job in jobs.values() for shard in job.shards)
    return sorted((keys[s.bank_index].name, i) for s in shards for i in range(s.start, s.stop))


@pytest.mark.parametrize("study", ["purchase100", "mnist", "cifar100", "cifar10"])
def test_cluster_jobs_train_each_model_once_after_its_teacher(study):
    plan = draft_plan(Options(study=study))
    jobs = partition.partition_for_cluster(plan, partition.list_missing_shards(plan))
    assert 100 <= len(jobs) <= 2000
    keys, job_by_model = list(plan.banks), {}
    for name, job in jobs.items():
        for bank_index, start, stop, _ in job.shards:
            key = keys[bank_index]
            job_by_model |= {(key.name, index): name for index in range(start, stop)}
            if distillation := key.bank.distillation:
                teacher_job = job_by_model[key.teachers.name, distillation.teacher]
                assert teacher_job in (name, *job.teacher_jobs)
    expected = [(key.name, index) for key, count in plan.banks.items() for index in range(count)]
    assert list_models(plan, jobs) == sorted(expected)


def test_local_jobs_are_balanced_and_train_each_model_once():
    plan = draft_plan(Options(study="default"))
    jobs = partition.partition_locally(partition.list_missing_shards(plan, 4), 4)
    seconds = [costs.sum_seconds(job.shards) for job in jobs.values()]
    assert len(seconds) == 4
    assert max(seconds) < 1.02 * min(seconds)
    models = list_models(plan, jobs)
    assert len(models) == len(set(models)) == sum(plan.banks.values())


def test_gpu_shards_of_mlps_are_multiples_of_64_except_last():
    plan = draft_plan(Options(study="default", device="cuda"))
    model_counts = list(plan.banks.values())
    shards = partition.list_missing_shards(plan)
    sizes = {s.stop - s.start for s in shards if s.stop < model_counts[s.bank_index]}
    assert sizes
    assert sizes <= {64, 128, 192, 256}


def test_disk_check_rejects_run_that_cannot_fit(monkeypatch):
    plan = draft_plan(Options(study="default"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    with pytest.raises(InputError, match=r"needs \d\.\d GB more .* but 1\.0 GB is free"):
        check_disk_space([plan])


def test_disk_estimate_matches_real_bank_size(session_checkout):
    plan = draft_plan(Options(study=str(session_checkout.path / "tiny.yaml")))
    shards = partition.list_missing_shards(plan, 2)
    estimate = costs.estimate_disk_bytes(plan, shards) - costs.estimate_disk_bytes(plan, [])
    expected = sum(path.stat().st_size for path in session_checkout.list_shards())
    assert estimate == pytest.approx(expected, rel=0.05)


def test_scoring_hash_covers_modules_that_scoring_imports():
    root = PACKAGE_DIRECTORY.parent
    patterns = (*code_hashes.SCORING_CODE, *code_hashes.DATA_CODE)
    hashed = {path.resolve() for path in list_source_files(PACKAGE_DIRECTORY, patterns)}
    imported = {
        root / f"{node.module.replace('.', '/')}.py"
        for path in hashed
        if path.parent.name in ("analysis", "attacks", "results")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom)
    }
    # These two modules change no number.
    assert {path.name for path in imported - hashed if path.exists()} <= {"errors.py", "files.py"}


def test_report_hash_covers_subpackages_and_rejects_empty_pattern(monkeypatch):
    monkeypatch.setattr(code_hashes, "PACKAGE_DIRECTORY", Path())
    for name in ("report/figures/plot.py", "workflow/outputs.py"):
        Path(name).parent.mkdir(parents=True)
        Path(name).touch()
    original = code_hashes.hash_files(code_hashes.REPORT_CODE)
    Path("report/figures/plot.py").write_text("EDITED = True")
    assert code_hashes.hash_files(code_hashes.REPORT_CODE) != original
    with pytest.raises(FileNotFoundError, match="no source file matches 'moved/"):
        code_hashes.hash_files(["moved/*.py"])
