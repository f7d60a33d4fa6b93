"""The judge on plain objects, in this process."""

import json
import tempfile
from pathlib import Path

import anyio
import msgspec

from olm_gc.commands.scan import scan_dump
from olm_gc.model.settings import Settings
from tests.support import build, cases

# A dump with no namespaced object says nothing about CSVs.
BASE = [*build.base(), build.account("bystander")]


def report(*objects, base=None, **settings):
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "dump.json")
        dump.write_text(json.dumps([*(BASE if base is None else base), *objects]))
        chosen = Settings.model_validate({"from_file": str(dump), "grace": "0s"} | settings)
        return msgspec.to_builtins(anyio.run(scan_dump, chosen).document())


def finding(subject, *others, **settings):
    return cases.findings(report(subject, *others, **settings)).get(cases.name_of(subject))


def verdict(subject, *others, **settings):
    """`verdict reason` for the first object, or None if it is not listed."""
    found = finding(subject, *others, **settings)
    return found and f"{found['verdict']} {found['reason']}"


ORPHAN = "orphan owner-gone"
