import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from forback.io.atomic import replacing

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and modes")


@pytest.fixture
def old(tmp_path):
    (path := tmp_path / "out.txt").write_bytes(b"old")
    return path


def write(path, data=b"new", then=None):
    with replacing(path) as file:
        file.write(data)
        if then:
            raise then


def test_the_old_file_stays_until_the_new_one_is_whole(old):
    with replacing(str(old)) as file:
        file.write(b"new")
        file.flush()
        assert old.read_bytes() == b"old"
    assert old.read_bytes() == b"new"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_a_failure_leaves_the_folder_as_it_was(old, failure):
    for path in old, old.with_name("other.txt"):
        with pytest.raises(failure):
            write(path, then=failure)
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


def test_a_full_disk_leaves_the_old_file(old, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write(old)
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


def test_writers_at_the_same_time_do_not_mix(old):
    versions = [bytes([n]) * 100_000 for n in range(8)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, [old] * 8, versions))
    assert old.read_bytes() in versions


def test_an_error_names_the_path_that_was_given(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        write(path := tmp_path / "absent" / "out.txt")
    assert caught.value.filename == str(path)
    with pytest.raises(OSError, match=tmp_path.name):
        write(tmp_path)


def test_the_longest_name_works(tmp_path):
    write(path := tmp_path / ("x" * 255))
    assert path.read_bytes() == b"new"


@posix
def test_a_file_keeps_its_mode_and_a_new_one_gets_the_usual(old):
    usual = old.stat().st_mode
    old.chmod(0o600)
    write(old)
    write(new := old.with_name("new.txt"))
    assert (stat.S_IMODE(old.stat().st_mode), new.stat().st_mode) == (0o600, usual)


def test_a_read_only_file_is_not_replaced(old):
    old.chmod(0o444)
    if os.access(old, os.W_OK):
        pytest.skip("permissions do not bind this user")
    with pytest.raises(PermissionError):
        write(old)
    assert old.read_bytes() == b"old"


@posix
def test_a_link_stays_a_link(old):
    (link := old.with_name("link.txt")).symlink_to(old)
    write(link)
    assert link.is_symlink()
    assert old.read_bytes() == b"new"


@posix
def test_a_pipe_is_written_through(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe)
        assert reader.read() == b"new"
    assert pipe.is_fifo()
