from pathlib import Path

import pytest
from support.folders import git, write_files


@pytest.fixture(autouse=True)
def copies_stay_apart(temporary):
    pass


@pytest.fixture
def shop(isolated):
    """A repository with one commit."""
    folder = Path("shop").absolute()
    lines = "".join(f"line {number}\n" for number in range(30))
    write_files(folder, {"a.txt": lines, "src/b.txt": "b\n", ".gitignore": "*.log\n"})
    git(folder, "init"), git(folder, "add", "."), git(folder, "commit", "-m", "First")
    return folder


@pytest.fixture
def editor(open_scripted):
    return open_scripted(permissions="all", sandbox=False)
