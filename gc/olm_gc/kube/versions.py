"""Comparing two resourceVersions of one object."""


def is_older(version: str, than: str) -> bool:
    """An object's version only grows, unless etcd is restored. A non-numeric version cannot be compared."""
    return version.isdecimal() and than.isdecimal() and int(version) < int(than)
