"""Other accounts cannot read the memory."""

import stat

import pytest

from foldline.memory import Memory


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def write(folder):
    Memory(folder).call("memory_write", {"name": "user.md", "text": "Lives in Oslo."})
    assert "Oslo" in (folder / "user.md").read_text()


def test_a_folder_that_the_user_made_is_closed_at_the_first_write(tmp_path):
    tmp_path.chmod(0o755)
    Memory(tmp_path).files()
    assert mode(tmp_path) == 0o755
    write(tmp_path)
    assert [mode(tmp_path / name) for name in ("", ".git", "user.md")] == [0o700, 0o700, 0o600]


def test_one_that_was_left_open_is_closed_as_it_is_opened(tmp_path):
    write(tmp_path)
    for path in (tmp_path, tmp_path / ".git"):
        path.chmod(0o755)
    Memory(tmp_path)
    assert mode(tmp_path) == mode(tmp_path / ".git") == 0o700


@pytest.mark.parametrize(("given", "other"), [(0o755, "index.html"), (0o1777, "a.md")])
def test_a_folder_with_other_uses_stays_open_and_what_is_written_does_not(tmp_path, given, other):
    for name in (other, "user.md"):
        (tmp_path / name).touch(0o644)
    tmp_path.chmod(given)
    write(tmp_path)
    assert [mode(tmp_path / name) for name in ("", ".git", "user.md")] == [given, 0o700, 0o600]


def test_a_folder_given_to_a_group_is_left_to_it(tmp_path):
    tmp_path.chmod(0o2770)
    write(tmp_path)
    assert mode(tmp_path) == 0o2770
