import os.path


def folder_name(path):
    return os.path.basename(os.path.dirname(path))
