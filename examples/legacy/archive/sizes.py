import os.path


def is_empty(path):
    return os.path.getsize(path) == 0
