import os.path


def extension(name):
    return os.path.splitext(name)[1].lower()
