"""One file for each kind that needs no guard of its own.

Each has `COLLECTABLES`, and is discovered automatically.
"""

from importlib import import_module
from pkgutil import iter_modules

from olm_gc.model.collectable import Collectable

COLLECTABLES: tuple[Collectable, ...] = tuple(
    collectable
    for module in iter_modules(__path__)
    for collectable in import_module(f"{__name__}.{module.name}").COLLECTABLES
)
