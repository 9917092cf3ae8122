"""Hashes of files."""

import hashlib
import os

from mia import files


def test_hash_file_reads_large_file_again_only_after_it_changes(tmp_path, monkeypatch):
    calls, file_digest = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *a: calls.append(a) or file_digest(*a))
    monkeypatch.setattr(files, "MIN_CACHED_BYTES", 3)
    path = tmp_path / "scores.npz"
    for version, content in enumerate((b"abc", b"abd"), 1):
        path.write_bytes(content)
        os.utime(path, (version, version))
        assert files.hash_file(path) == files.hash_file(path) == hashlib.sha256(content).hexdigest()
        assert len(calls) == version
