"""Real Kubernetes programs, fetched from conda-forge once and kept in the user's cache."""

import hashlib
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import anyio
import platformdirs
import rattler

from olm_gc.model.errors import UserError

if sys.platform != "win32":
    import fcntl

# The package that holds each program.
CONTROL_PLANE = {"etcd": "etcd"} | dict.fromkeys(
    ("kube-apiserver", "kube-controller-manager"), "kubernetes-server=1.34"
)


def find(programs: Mapping[str, str]) -> Path:
    """A folder that holds these programs: KUBEBUILDER_ASSETS if that has them."""
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if assets and all(Path(assets, name).exists() for name in programs):
        return Path(assets)
    specs = sorted(set(programs.values()))
    prefix = platformdirs.user_cache_path("olm-gc") / hashlib.sha256(repr(specs).encode()).hexdigest()[:12]
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / "lock").open("w") as lock:
        if sys.platform != "win32":
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "ready").exists():
            anyio.run(_install, programs, specs, prefix)
            (prefix / "ready").touch()
    return prefix / "bin"


async def _install(programs: Iterable[str], specs: list[str], prefix: Path) -> None:
    try:
        records = await rattler.solve(
            ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=False)
    except Exception as error:  # rattler's errors share no base class.
        cause = str(error).partition("\n")[0]
        raise UserError(
            f"cannot fetch {', '.join(specs)} from conda-forge: {cause}; "
            f"check the network, or set KUBEBUILDER_ASSETS to a folder that holds {', '.join(programs)}"
        ) from None
