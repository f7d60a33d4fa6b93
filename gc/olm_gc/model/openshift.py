"""How Kubernetes and OpenShift name the Secrets that they generate for a ServiceAccount."""

import re

# A generated name is a prefix of at most this length, and five random characters.
_LONGEST_PREFIX = 58
_FNV_OFFSET, _FNV_PRIME = 0x811C9DC5, 0x01000193


def _fnv1a(text: str) -> str:
    value = _FNV_OFFSET
    for byte in text.encode():
        value = (value ^ byte) * _FNV_PRIME & 0xFFFFFFFF
    return f"{value:08x}"


def _prefixes(account: str, suffix: str) -> tuple[str, ...]:
    """Kubernetes cuts a long prefix off. OpenShift cuts the account's name, and adds a hash of it."""
    whole = f"{account}{suffix}"
    if len(whole) <= _LONGEST_PREFIX:
        return (whole,)
    end = f"-{_fnv1a(account)}{suffix}"
    return whole[:_LONGEST_PREFIX], account[: _LONGEST_PREFIX - len(end)] + end


def token_prefixes(account: str) -> tuple[str, ...]:
    return _prefixes(account, "-token-")


def pull_secret_prefixes(account: str) -> tuple[str, ...]:
    return _prefixes(account, "-dockercfg-")


def is_generated_for(account: str, secret: str) -> bool:
    """Whether a Secret has the name of this account's generated token or pull Secret."""
    prefixes = (*token_prefixes(account), *pull_secret_prefixes(account))
    return secret[:-5] in prefixes and re.fullmatch("[a-z0-9]{5}", secret[-5:]) is not None
