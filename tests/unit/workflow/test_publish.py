"""Publishing to a result directory: ownership, edited files, privacy and interruption."""

import json
import shutil
from pathlib import Path

import pytest

from mia.errors import InputError
from mia.workflow.context import COMMITTED_STUDIES
from mia.workflow.publish import (
    Destination,
    check_destination,
    make_owner,
    publish_parts,
    write_manifest,
)

ROOT = Path(__file__).parents[3]
OUT = Path("out")
FUTURE_PARTS = {"results": Path("absent"), "report": Path("absent")}


@pytest.fixture(autouse=True)
def temporary_cwd(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_parts(**files_by_part):
    for part, files in files_by_part.items():
        shutil.rmtree(part, ignore_errors=True)
        for name, text in {**files, "provenance.json": json.dumps({part: 1})}.items():
            Path(part, name).parent.mkdir(parents=True, exist_ok=True)
            Path(part, name).write_text(text)
        write_manifest(Path(part))
    return {part: Path(part) for part in files_by_part}


def make_destination(source="a/study.yaml", kind="study", overwrite=False):
    return Destination(OUT, make_owner(kind, Path(source), OUT), overwrite)


def read_published():
    files = (path for path in OUT.rglob("*") if path.is_file() and path.name != "provenance.json")
    return {str(path.relative_to(OUT)): path.read_text() for path in files}


def test_publish_removes_stale_managed_files_and_keeps_others():
    destination = make_destination()
    publish_parts(destination, make_parts(results={"a.csv": "1"}, report={"f/x.svg": "x"}))
    (OUT / "f" / "mine.svg").write_text("mine")
    publish_parts(Destination(OUT), make_parts(report={"f/y.svg": "y"}))
    publish_parts(destination, make_parts(results={"a.csv": "1"}))
    assert read_published() == {"a.csv": "1", "f/y.svg": "y", "f/mine.svg": "mine"}
    # A report of other results would mislead.
    publish_parts(destination, make_parts(results={"a.csv": "2"}))
    assert read_published() == {"a.csv": "2", "f/mine.svg": "mine"}


@pytest.mark.parametrize("name", ["report.md", "provenance.json"])
def test_unmanaged_file_is_not_overwritten(name):
    OUT.mkdir()
    (OUT / name).write_text('{"mine": 1}')
    with pytest.raises(InputError, match=f"{name}: is not one of mia's results"):
        check_destination(make_destination(), FUTURE_PARTS)
    with pytest.raises(InputError, match=f"{name}: is not one of mia's results"):
        publish_parts(
            make_destination(), make_parts(results={"a.csv": "1"}, report={"report.md": "x"})
        )
    assert [path.read_text() for path in OUT.iterdir()] == ['{"mine": 1}']


@pytest.mark.parametrize("other", [("b/study.yaml", "study"), ("a/study.yaml", "audit")])
def test_other_owner_is_refused_unless_overwrite(other):
    publish_parts(make_destination(), make_parts(results={"a.csv": "1"}))
    with pytest.raises(InputError, match=r"another study \(study.yaml\).*--overwrite"):
        check_destination(make_destination(*other), FUTURE_PARTS)
    publish_parts(make_destination(*other, overwrite=True), make_parts(results={"a.csv": "2"}))
    assert read_published() == {"a.csv": "2"}
    with pytest.raises(InputError, match="holds the results of another"):
        publish_parts(make_destination(), make_parts(results={"a.csv": "1"}))


def test_moved_study_with_same_results_is_accepted():
    parts = make_parts(results={"a.csv": "1"})
    publish_parts(make_destination(), parts)
    provenance = (OUT / "provenance.json").read_bytes()
    publish_parts(make_destination("moved/study.yaml"), parts)
    assert (OUT / "provenance.json").read_bytes() == provenance


@pytest.mark.parametrize("parts", [{"report": {"report.md": "2"}}, {"results": {"a.csv": "2"}}])
def test_edited_file_is_neither_overwritten_nor_removed_unless_overwrite(parts):
    publish_parts(make_destination(), make_parts(results={"a.csv": "1"}, report={"report.md": "1"}))
    (OUT / "report.md").write_text("my edit")
    with pytest.raises(InputError, match=r"report\.md: was edited"):
        check_destination(make_destination(), {name: Path("absent") for name in parts})
    with pytest.raises(InputError, match=r"report\.md: was edited"):
        publish_parts(make_destination(), make_parts(**parts))
    assert read_published() == {"a.csv": "1", "report.md": "my edit"}
    publish_parts(make_destination(overwrite=True), make_parts(**parts))
    assert "my edit" not in read_published().values()


@pytest.mark.parametrize("study", COMMITTED_STUDIES)
def test_directory_without_owner_belongs_to_study_in_its_command(study):
    provenance = json.loads((ROOT / "results" / study / "provenance.json").read_bytes())
    OUT.mkdir()
    first_release = {key: provenance[key] for key in provenance.keys() - {"owner", "sha256"}}
    (OUT / "provenance.json").write_text(json.dumps(first_release))
    (OUT / "report.md").write_text("old")
    with pytest.raises(InputError, match="holds the results of another"):
        check_destination(make_destination(f"{study}.yaml"), FUTURE_PARTS)
    destination = Destination(OUT, make_owner("study", study, OUT))
    publish_parts(destination, make_parts(results={"a.csv": "1"}, report={"report.md": "new"}))
    assert read_published() == {"a.csv": "1", "report.md": "new"}


def test_corrupt_part_is_not_published():
    parts = make_parts(results={"metrics.csv": "complete"})
    publish_parts(make_destination(), parts)
    Path("results/metrics.csv").write_text("comp")
    with pytest.raises(InputError, match="corrupt"):
        publish_parts(make_destination(), parts)
    assert read_published() == {"metrics.csv": "complete"}


def test_private_file_has_mode_600_before_its_content_is_copied(monkeypatch):
    parts = make_parts(results={"records.csv": "names", ".gitignore": "records.csv\n"})
    Path("results/records.csv").chmod(0o600)
    OUT.mkdir()
    (OUT / ".gitignore").write_text("mine")
    modes, copy_file = [], shutil.copyfile

    def record_mode(source, target):
        modes.append(target.stat().st_mode & 0o777)
        copy_file(source, target)

    monkeypatch.setattr(shutil, "copyfile", record_mode)
    publish_parts(make_destination(), parts)
    assert modes == [(OUT / "records.csv").stat().st_mode & 0o777] == [0o600]
    assert (OUT / ".gitignore").read_text() == "mine\nrecords.csv\n"


@pytest.mark.parametrize(
    ("owner", "method", "failing_name", "expected"),
    [(shutil, "copyfile", "b.csv", "1"), (Path, "replace", "a.csv", "2")],
)
def test_interrupted_publish_can_be_resumed(monkeypatch, owner, method, failing_name, expected):
    publish_parts(make_destination(), make_parts(results={"a.csv": "1", "b.csv": "1"}))
    parts, original = make_parts(results={"a.csv": "2", "b.csv": "2"}), getattr(owner, method)

    def fail_on_one_file(source, target):
        if failing_name in (source.name, target.name):
            raise OSError(28, "No space left on device")
        return original(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(owner, method, fail_on_one_file)
        with pytest.raises(OSError, match="No space"):
            publish_parts(make_destination(), parts)
    # A failure while copying, as on a full disk, changes no file.
    assert read_published() == {"a.csv": "1", "b.csv": expected}
    publish_parts(make_destination(), parts)
    assert read_published() == {"a.csv": "2", "b.csv": "2"}
