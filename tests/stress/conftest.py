import pytest


@pytest.fixture
def scale(request):
    """Picks the size of the short form or, with --full, of the whole run."""
    return lambda short, full: full if request.config.getoption("full") else short


@pytest.fixture
def seed(request):
    return request.config.getoption("seed")
