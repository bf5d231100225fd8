"""Ask an AI agent a question from blocking Python, and get a checked, typed result.

The manual is in this package's `docs` folder.
"""

from typing import TYPE_CHECKING

from ._version import __version__ as __version__

if TYPE_CHECKING:  # A visible `__getattr__` would hide typos from type checkers.
    from ._public import *  # noqa: F403
    from ._public import Plan as _Plan

    ThinkBuilder = _Plan
else:

    def __getattr__(name):
        # The library loads at the first use of a name, so a host that only imports it pays nothing.
        import warnings
        from importlib import import_module

        if name == "__all__" or not name.startswith("_"):
            public = import_module("._public", __name__)
            globals().update({each: getattr(public, each) for each in ["__all__", *public.__all__]})
        if name == "ThinkBuilder":
            warnings.warn("ThinkBuilder is now called Plan.", DeprecationWarning, stacklevel=2)
            name = "Plan"
        if name not in globals():
            raise AttributeError(f"module 'thinkwell' has no attribute {name!r}")
        return globals()[name]

    def __dir__():
        return [*__getattr__("__all__"), "__version__"]
