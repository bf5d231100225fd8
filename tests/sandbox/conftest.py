from pathlib import Path

import pytest
from support.folders import git, write_files


@pytest.fixture
def shop(temporary, monkeypatch):
    """A repository in the home folder, which is also the working directory."""
    folder = Path.home() / "shop"
    files = {"a.txt": "a\n", "src/b.txt": "b\n", ".env.example": "TRACKED"}
    write_files(
        folder, files | {".gitignore": ".env\n*.log\n.venv/\nnode_modules/\nbuild/\n*.pyc\n"}
    )
    git(folder, "init"), git(folder, "add", "."), git(folder, "commit", "-m", "First")
    write_files(folder, {".env": "IGNORED", "src/.env.local": "UNTRACKED"})
    write_files(Path.home(), {"notes/n.txt": "NOTES", "notes/.env": "THEIRS"})
    monkeypatch.chdir(folder)
    return folder
