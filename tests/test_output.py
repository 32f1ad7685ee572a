import pytest

from sa.errors import SaError
from sa.output import whole_file


def test_a_file_is_private_and_replaced_only_by_force(tmp_path):
    path = tmp_path / "out"
    with whole_file(path) as file:
        file.write(b"first")
    assert path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(SaError, match="--force"), whole_file(path):
        pass
    with whole_file(path, force=True) as file:
        file.write(b"second")
    assert path.read_bytes() == b"second"


def test_an_interrupt_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), whole_file(path, force=True) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [("out", b"old")]


def test_a_link_or_a_folder_is_never_replaced(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "elsewhere")
    for path in (tmp_path / "link", tmp_path):
        with pytest.raises(SaError, match="not a regular file"), whole_file(path, force=True):
            pass
