"""A lasting catalog of PyTorch nightly wheels.

The names in `__all__` are the public library; every submodule is private.
"""

__version__ = "0.2.0"

# Not typing's constant: importing typing would slow every build script that imports this.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from crawler.environment.nvidia import find_nccl_root, find_nvshmem_root, find_pkg_root
    from crawler.library import Catalog
    from crawler.model.errors import CannotTellError, CrawlerError, InputError, NotFoundError
    from crawler.model.sets import Choice, Diff, WheelSet
    from crawler.model.wheel import Wheel

__all__ = [
    "CannotTellError",
    "Catalog",
    "Choice",
    "CrawlerError",
    "Diff",
    "InputError",
    "NotFoundError",
    "Wheel",
    "WheelSet",
    "find_nccl_root",
    "find_nvshmem_root",
    "find_pkg_root",
]

_HOMES = {
    "CannotTellError": "model.errors",
    "Catalog": "library",
    "Choice": "model.sets",
    "CrawlerError": "model.errors",
    "Diff": "model.sets",
    "InputError": "model.errors",
    "NotFoundError": "model.errors",
    "Wheel": "model.wheel",
    "WheelSet": "model.sets",
    "find_nccl_root": "environment.nvidia",
    "find_nvshmem_root": "environment.nvidia",
    "find_pkg_root": "environment.nvidia",
}

if not TYPE_CHECKING:  # Hidden from type checkers, so that they still flag a mistyped name.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
