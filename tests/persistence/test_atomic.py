import os
import subprocess
import sys

import pytest

from fitsmith.persistence.atomic import atomic_write, check_writable


def write(path, content):
    with atomic_write(path) as file:
        file.write(content)


def test_a_new_file_has_the_usual_permissions_and_an_old_one_keeps_its_own(tmp_path):
    new, usual = tmp_path / "new", tmp_path / "usual"
    usual.touch()
    write(new, b"1")
    assert new.stat().st_mode == usual.stat().st_mode
    new.chmod(0o600)
    write(new, b"2")
    assert (new.read_bytes(), new.stat().st_mode & 0o777) == (b"2", 0o600)


def test_a_link_is_followed_and_a_pipe_is_not_replaced(tmp_path):
    (tmp_path / "link").symlink_to("real")
    write(tmp_path / "link", b"1")
    assert (tmp_path / "real").read_bytes() == b"1"
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write(tmp_path / "pipe", b"2")
    assert os.read(reader, 1) == b"2"
    os.close(reader)


@pytest.mark.parametrize(
    ("accident", "n_files"),
    [
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (10**5 + 1, 10**5 + 1))", 1),  # no more room
        ("os.kill(os.getpid(), 9)", 2),
    ],
)
def test_an_accident_leaves_the_old_file(tmp_path, accident, n_files):
    path = tmp_path / "model"
    path.write_bytes(b"old")
    script = (
        "import os, resource, sys; from fitsmith.persistence.atomic import atomic_write\n"
        "with atomic_write(sys.argv[1]) as file:\n"
        f"    file.write(bytes(10**5)); {accident}; file.write(bytes(10**5))"
    )
    assert subprocess.run([sys.executable, "-c", script, path], capture_output=True).returncode
    assert path.read_bytes() == b"old"
    assert len(list(tmp_path.iterdir())) == n_files


def test_the_check_names_the_cause_and_leaves_nothing(tmp_path):
    check_writable(tmp_path / "fine")
    with pytest.raises(IsADirectoryError, match="it is a folder"):
        check_writable(tmp_path)
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        check_writable(tmp_path / "absent" / "model")
    assert not list(tmp_path.iterdir())
