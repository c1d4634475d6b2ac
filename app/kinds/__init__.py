"""The table of kinds: each module here defines one as `KIND`, and has a router of the same name."""

from importlib import import_module
from pkgutil import iter_modules

from app.kind import AnyKind

KINDS: dict[str, AnyKind] = {
    module.name: import_module(f"{__name__}.{module.name}").KIND for module in iter_modules(__path__)
}
