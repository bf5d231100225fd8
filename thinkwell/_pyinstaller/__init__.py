"""Tells PyInstaller, through an entry point, which of our files an application needs."""

import os


def hook_folders() -> list[str]:
    return [os.path.dirname(__file__)]
