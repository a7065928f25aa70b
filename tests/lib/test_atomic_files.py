"""The atomic file writer."""

import os
import stat

import pytest

from gpureg._lib.atomic_files import replace_atomically

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_destination_changes_only_when_the_block_succeeds(tmp_path):
    path = tmp_path / "result"
    path.write_text("old")
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text("new")
        assert path.read_text() == "old"
    assert path.read_text() == "new"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError("no errno")])
def test_failure_keeps_the_destination_and_deletes_the_temporary_file(tmp_path, error):
    path = tmp_path / "result"
    path.write_text("old")
    with pytest.raises(type(error)) as raised, replace_atomically(path):
        raise error
    assert raised.value is error
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_system_error_names_the_destination(tmp_path):
    path = tmp_path / "missing" / "result"
    with pytest.raises(FileNotFoundError) as raised, replace_atomically(path):
        pass
    assert raised.value.filename == str(path.resolve())


@requires_posix
def test_link_target_keeps_its_mode_and_is_private_during_the_write(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch()
    target.chmod(0o440)
    link.symlink_to(target)
    with replace_atomically(link) as temporary_path:
        assert get_mode(temporary_path) == 0o600
        temporary_path.write_text("new")
    assert link.is_symlink()
    assert (target.read_text(), get_mode(target)) == ("new", 0o440)


@requires_posix
def test_new_file_mode_and_temporary_directory(tmp_path):
    path, directory = tmp_path / "result", tmp_path / "temporary"
    directory.mkdir()
    with replace_atomically(path, new_file_mode=0o600, temporary_directory=directory) as temporary:
        assert temporary.parent == directory
    assert get_mode(path) == 0o600
