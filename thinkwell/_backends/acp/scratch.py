"""A private temporary folder, which lasts as long as one of the agent's processes."""

import shutil
import tempfile
from pathlib import Path


class Scratch:
    def __init__(self) -> None:
        #: None until something needs it.
        self.root: Path | None = None

    def folder(self, name: str) -> Path:
        self.root = self.root or Path(tempfile.mkdtemp(prefix="thinkwell-"))
        (self.root / name).mkdir(exist_ok=True)
        return self.root / name

    def write(self, name: str, text: str) -> str:
        """Write a file of settings, and return its path."""
        path = self.folder("settings") / name
        path.write_text(text, encoding="utf-8")
        return str(path)

    def remove(self) -> None:
        if self.root:
            shutil.rmtree(self.root, ignore_errors=True)
