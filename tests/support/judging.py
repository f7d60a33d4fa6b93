"""The judge on plain objects, in this process."""

import json
import tempfile
from pathlib import Path

import anyio
import msgspec

from olm_gc.commands.purge import choose_for_purge, request_for
from olm_gc.commands.scan import read_dump
from olm_gc.model.settings import Settings
from tests.support import build, cases

# A dump with no namespaced object says nothing about CSVs.
BASE = [*build.base(), build.account("bystander")]


def _read(objects, base, settings, request):
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "dump.json")
        dump.write_text(json.dumps([*(BASE if base is None else base), *objects]))
        chosen = Settings.model_validate({"from_file": str(dump), "grace": "0s"} | settings)
        return (*anyio.run(read_dump, chosen, request(chosen)), request(chosen))


def report(*objects, base=None, **settings):
    return msgspec.to_builtins(_read(objects, base, settings, lambda chosen: chosen.request)[0].document())


def purge(*objects, package="widget", base=None, **settings):
    """The report of `purge --dry-run`."""
    found, cluster, request = _read(objects, base, settings | {"operator": [package]}, request_for)
    choose_for_purge(found, cluster, request)
    return msgspec.to_builtins(found.document(("purge", package)))


def finding(subject, *others, **settings):
    return cases.findings(report(subject, *others, **settings)).get(cases.name_of(subject))


def verdict(subject, *others, **settings):
    """`verdict reason` for the first object, or None if it is not listed."""
    found = finding(subject, *others, **settings)
    return found and f"{found['verdict']} {found['reason']}"


ORPHAN = "orphan owner-gone"
