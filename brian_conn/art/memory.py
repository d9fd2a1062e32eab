"""The import path that pickles of `ART1` from commit 1637374 refer to."""


class Memory:
    """Receives the attributes `blocks` and `count`, which `ART1.__setstate__` converts."""
