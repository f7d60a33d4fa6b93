"""An uninstall's plan for plain objects, in this process."""

import json
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import anyio
import msgspec

from olm_gc.commands.preview import scene_of
from olm_gc.commands.uninstall import leftovers
from olm_gc.commands.uninstall.plan import chosen, work_out
from olm_gc.judge.removal.choices import Address, Choices, Fate
from olm_gc.judge.scene import Scene
from olm_gc.model import kinds
from olm_gc.model.details import details_of
from olm_gc.model.settings import Settings
from olm_gc.reports import uninstall_fields, uninstall_words
from olm_gc.reports.report import Report
from olm_gc.sources.dump.source import DumpSource
from tests.support import build, cases

GROUP, PROGRAM, FINALIZER = "widget.example.com", "widget-operator", "widget.example.com/clean-up"
EVERYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]


def after(seconds):
    """So long after the install began."""
    return f"{datetime.fromisoformat(build.CREATED) + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"


def created(obj, manager=PROGRAM, at=600):
    obj["metadata"]["creationTimestamp"] = after(at)
    return patched(
        obj, manager, at, {key: value for key, value in obj.items() if isinstance(value, dict | list)}
    )


def patched(obj, manager, at, fields):
    def listed(value):
        return (
            {".": {}} | {f"f:{key}": listed(inner) for key, inner in value.items()}
            if isinstance(value, dict)
            else {}
        )

    entry = {
        "manager": manager,
        "time": after(at),
        "fieldsV1": {f"f:{key}": listed(value) for key, value in fields.items()},
    }
    obj["metadata"].setdefault("managedFields", []).append(entry)
    return obj


def owned(obj, *owners):
    obj["metadata"]["ownerReferences"] = [build.reference(owner, controller=True) for owner in owners]
    return obj


def marked(obj, field="labels", marks=None):
    obj["metadata"].setdefault(field, {}).update(marks or {"olm-gc/keep": "true"})
    return obj


def running(name, account, namespace="shop", program="app", kind="Deployment", replicas=1, **pod):
    containers = [{"name": "main", "image": "example.com/main", "command": [f"/{program}"]}]
    spec = build.deployment_spec(account, replicas, containers=containers, **pod)
    return build.obj("apps/v1", kind, name, namespace, spec=spec)


def core(kind, name, namespace="shop", **fields):
    return build.obj("v1", kind, name, namespace, **fields)


def claim(name, namespace="shop", size="1Gi", driver="disk.example.com", policy="Delete"):
    """With its volume."""
    spec = {"capacity": {"storage": size}, "persistentVolumeReclaimPolicy": policy, "csi": {"driver": driver}}
    wanted = {"volumeName": f"pv-{name}", "resources": {"requests": {"storage": size}}}
    return core("PersistentVolumeClaim", name, namespace, spec=wanted), core(
        "PersistentVolume", f"pv-{name}", None, spec=spec
    )


def mounting(name):
    return {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": name}}]}


def crd(kind, scope="Namespaced"):
    definition = build.crd(kind, GROUP, scope=scope)
    return marked(definition, marks=build.MANAGED | {"operators.coreos.com/widget.ops": ""})


class World:
    """The package widget, installed in the namespace ops, with the CRDs Thing and Site."""

    def __init__(self, program=PROGRAM, rules=EVERYTHING):
        self.things, self.sites = crd("Thing"), crd("Site", "Cluster")
        self.operator = running("controller", "controller", "ops", program)
        spec = {
            "install": {"spec": {"deployments": [{"name": "controller", "spec": self.operator["spec"]}]}},
            "customresourcedefinitions": {
                "owned": [{"name": f"{name}.{GROUP}"} for name in ("things", "sites")]
            },
        }
        self.csv = build.csv("widget.v1.0.0", spec=spec, status={"phase": "Succeeded"})
        self.subscription = build.subscription("widget", installed="widget.v1.0.0")
        labels = build.owned("widget.v1.0.0")
        self.objects = [
            *build.base("shop", "team"),
            *(build.account("default", name) for name in ("ops", "shop", "team")),
            *(self.things, self.sites, self.csv, self.subscription, owned(self.operator, self.csv)),
            owned(build.account("controller"), self.csv),
            build.role("controller", rules, labels=labels),
            build.binding("controller", "controller", "ops/controller", labels=labels),
        ]

    def add(self, *objects):
        self.objects += objects
        return objects[0]

    def thing(self, name="one", namespace="shop", **fields):
        return self.add(build.obj(f"{GROUP}/v1", "Thing", name, namespace, **fields))

    def site(self, name="eu", **fields):
        return self.add(build.obj(f"{GROUP}/v1", "Site", name, **fields))

    def plan(self, *more, **choices):
        return Planned([*self.objects, *more], **choices)


async def _work_out(objects, dump, choices):
    settings = Settings.model_validate({"from_file": str(dump), "grace": "0s", "dry_run": True})
    source, report = DumpSource(settings.from_file), Report(settings, None)
    scene = await scene_of(source, leftovers.request(settings, [choices.package]))
    bodies = {obj["metadata"]["uid"]: json.dumps(obj).encode() for obj in objects}
    details = {
        uid: details_of(obj, kinds.of(obj), bodies[uid])
        for uid, obj in scene.objects.items()
        if uid in bodies
    }
    scene = Scene(scene.evidence, details)
    plan = await work_out(source, scene, [chosen(choices, scene.evidence, None)], choices, report, None)
    uninstall_fields.add_plan(report, plan.removal, plan.left, {}, plan.note.finalizers)
    return plan


class Planned:
    def __init__(self, objects, package="widget", operands="delete", data="keep", keep=(), accept=(), **more):
        keep, accept = ([Address.parse(text) for text in texts] for texts in (keep, accept))
        choices = Choices(
            package, operands=operands and Fate(operands), data=Fate(data), keep=keep, accept=accept, **more
        )
        with tempfile.TemporaryDirectory() as folder:
            (dump := Path(folder, "dump.json")).write_text(json.dumps(objects))
            self.plan = anyio.run(_work_out, objects, dump, choices)
        self.document = self.plan.report.document(["uninstall"])
        self.json = msgspec.to_builtins(self.document)
        self.refusal = uninstall_words.refusal(self.plan.removal)
        self.warnings = " ".join(self.json["warnings"])
        self.going = {one["uid"]: one for one in self.json["uninstall"]["objects"]}

    def fate(self, obj):
        """The step in which it goes, `purge`, `may go`, or `stays`."""
        uid = obj["metadata"]["uid"]
        if uid in self.going and self.going[uid]["certain"]:
            return self.going[uid]["step"]
        return "purge" if uid in self.json["toDelete"] else "may go" if uid in self.going else "stays"

    def causes(self, obj):
        objections = self.json["uninstall"]["objections"]
        return {objection["reason"] for objection in objections if objection["uid"] == obj["metadata"]["uid"]}

    def names(self, array):
        return [
            cases.name_of({"kind": one["kind"], "metadata": one}) for one in self.json["uninstall"][array]
        ]
