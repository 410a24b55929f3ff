import errno
import os
import subprocess
import sys

import pytest

from hcn_jax.files import replacing, scratch_folder

WRITER = """
import pathlib, sys
from hcn_jax.files import replacing
with replacing(pathlib.Path(sys.argv[1])) as scratch:
    scratch.write_text("new")
    print(flush=True)
    sys.stdin.read()
"""


def start_writing(path):
    """A process that has written its scratch file, long ago, and finishes when its input ends."""
    writer = subprocess.Popen([sys.executable, "-c", WRITER, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    writer.stdout.readline()
    for partial in path.parent.glob(".*"):
        os.utime(partial, (0, 0))
    return writer


def test_a_killed_writer_changes_nothing_and_the_next_one_tidies_up(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    (tmp_path / ".partial-thesis").touch()
    writer = start_writing(tmp_path / "a.txt")
    writer.kill()
    writer.communicate()
    assert ((tmp_path / "a.txt").read_text(), len(list(tmp_path.iterdir()))) == ("old", 3)
    with replacing(tmp_path / "b.txt") as scratch:
        scratch.touch()
    assert sorted(path.name for path in tmp_path.iterdir()) == [".partial-thesis", "a.txt", "b.txt"]


def test_a_slow_writer_is_left_alone(tmp_path):
    writer = start_writing(tmp_path / "a.txt")
    with scratch_folder(tmp_path):
        writer.communicate()
    assert (writer.returncode, [path.read_text() for path in tmp_path.iterdir()]) == (0, ["new"])


def test_a_full_disk_keeps_the_old_file_and_names_it(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(OSError, match=r"a\.txt"), replacing(tmp_path / "a.txt") as scratch:
        scratch.write_text("ha")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_folder_appears_whole_and_never_replaces_one_with_files(tmp_path):
    def write(text):
        with replacing(tmp_path / "run") as folder:
            folder.mkdir()
            (folder / "a.txt").write_text(text)

    write("first")
    with pytest.raises(OSError, match="run"):
        write("second")
    assert [path.read_text() for path in tmp_path.rglob("*.txt")] == ["first"]
