"""Matplotlib figures of protocols and results."""

import lazy_loader

# `__init__.pyi` lists the functions that `Result` exposes as methods. Importing them on first use
# keeps matplotlib out of programs that draw nothing.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
