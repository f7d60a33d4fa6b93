"""The sentences of an uninstall: each objection with its fix, and what to know before going ahead."""

import shlex
from collections.abc import Collection, Iterator, Mapping

from olm_gc.judge.impact.in_use import Need
from olm_gc.judge.impact.objections import ACCEPTABLE, Cause, Objection
from olm_gc.judge.impact.walk import Deleter, Going, Step, foreign_finalizers
from olm_gc.judge.reads.evidence import grouped
from olm_gc.judge.removal import outcome
from olm_gc.judge.removal.choices import address_of
from olm_gc.judge.removal.plan import Removal
from olm_gc.judge.ties import Tie
from olm_gc.model import kinds
from olm_gc.model.details import UNINSTALL_MESSAGE
from olm_gc.model.text import counted, printable, sentence, series
from olm_gc.reports import words

# More objections than this, of one cause, are counted.
_MOST_SHOWN = 10
_WOULD_GO = "{goes}, but {clause}"
_KEEP = "keep it with --keep {address}"
# By cause: what is wrong, and what to do.
_SENTENCES = {
    Cause.IN_USE: (_WOULD_GO, "remove that use first"),
    Cause.PROTECTED: (_WOULD_GO, "remove that protection first"),
    Cause.MANAGED: (_WOULD_GO, "remove it from that tool's source, such as Git, or it will be recreated"),
    Cause.PLATFORM: ("{goes}, but it is part of the platform: {clause}", "turn it off in the platform"),
    Cause.KEPT: (
        "{goes}, but it must stay because {clause}",
        "remove its ownerReference, or leave the operator installed",
    ),
    Cause.KEPT_FROM_FINALIZER: (
        "--keep cannot stop the operator's finalizer from deleting {ref}",
        "also --keep its custom resource, or drop this --keep; only --data delete erases the volume",
    ),
    Cause.SOMEONE_ELSES: ("{goes}, which the operator did not create", "move it, or pass --operands delete"),
    Cause.OTHER_INSTALL: (_WOULD_GO, "uninstall that operator first"),
    Cause.REMADE_BY_OWNER: ("{by} manages {ref}, and would recreate it", "remove it there"),
    Cause.ADMISSION: ("{by} refuses to let {ref} be deleted", "kubectl delete --dry-run=server says why"),
    Cause.OPERANDS: ("{clause}", "pass --operands delete or --operands keep. {look}"),
    Cause.OTHER_COPY: (
        "another controller may reconcile {resources}: {clause}",
        "remove that first, or pass --operands keep",
    ),
    Cause.NOT_SERVED: (
        "{ref} has the finalizer {by}, and is outside the namespaces that the operator serves, "
        "so it would stay terminating",
        _KEEP,
    ),
    Cause.OPERATOR_DOWN: (
        "{ref} has the finalizer {by}, and the operator is not running to act on it: {clause}",
        "get it running first",
    ),
    Cause.NOT_INSTALLED: (
        "package {by} is not installed, so something else may use its resources",
        "pass --operands keep, and then see what olm-gc operators {by} advises",
    ),
    Cause.DELETE_DISABLED: (
        "{ref} says that its resources must not be deleted with it ({by})",
        "remove them as its authors describe, or pass --operands keep",
    ),
    Cause.PART_OF_OLM: (
        "{by} is part of OLM, which every other operator needs",
        "it can only be removed together with OLM",
    ),
    Cause.REQUIRED: ("{clause}, so OLM would install {package} again", "first run {other}"),
    Cause.UNCHECKED: ("cannot tell whether the uninstall is safe: {clause}", ""),
    Cause.RIGHTS: ("these credentials may not {clause}", "get those permissions, or use --as"),
    Cause.CANNOT_SAVE: (
        "the data cannot be kept for an undo, since these credentials may not {clause}",
        "get those permissions, or pass --data delete to delete it permanently",
    ),
    Cause.LIMIT: (
        "{by} objects would be deleted, more than --max-deletes {clause}",
        "review them with --dry-run, then pass --max-deletes={by}",
    ),
    Cause.HALTED: ("{clause}", ""),
}
_ALONG = {
    Tie.CSV_LABELS: "OLM deletes it when {} is deleted",
    Tie.SDK_ANNOTATIONS: "the finalizer of {} may delete it",
}


def uninstall_command(package: str, namespace: str = "", *flags: str) -> str:
    where = ["-n", namespace] if namespace else []
    return shlex.join(map(printable, ["olm-gc", "uninstall", package, *where, *flags]))


def why_it_goes(going: Going) -> str:
    if going.why or not (going.parent and going.tie):
        return going.why or "its deletion has begun already"
    return _ALONG.get(going.tie, "Kubernetes deletes it with {}").format(going.parent.obj.ref)


def _goes(objection: Objection, removal: Removal) -> str:
    obj = objection.obj
    going = removal.walk.going.get(obj.uid) if obj else None
    if obj is None:
        return ""
    if objection.root:
        verb = "may" if going and not going.certain else "would"
        return f"deleting {objection.root} {verb} also delete {obj.ref}"
    if going and going.deleter is Deleter.FINALIZER:
        return f"the operator's finalizer may delete {obj.ref}"
    return f"the resources of {obj.ref} would be deleted" if going is None else f"{obj.ref} would be deleted"


def acceptance(objection: Objection) -> str | None:
    """The value of --accept that overrules it."""
    return address_of(objection.obj) if objection.obj and objection.cause in ACCEPTABLE else None


def problem_and_fix(objection: Objection, removal: Removal) -> tuple[str, str]:
    obj, choices = objection.obj, removal.choices
    dry_run = uninstall_command(choices.package, choices.namespace, "--operands", "delete", "--dry-run")
    facts = {
        **objection._asdict(),
        "ref": obj and obj.ref,
        "resources": obj and (f"the resources of {obj.ref}" if kinds.of(obj) == kinds.CRD else obj.ref),
        "goes": _goes(objection, removal),
        "address": obj and shlex.quote(address_of(obj)),
        "package": choices.package,
        "other": uninstall_command(objection.by, obj.namespace if obj else ""),
        "look": f"To see the data at stake, run {dry_run}",
    }
    problem, fix = (text.format(**facts) for text in _SENTENCES[objection.cause])
    if accept := acceptance(objection):
        fix += f", or go ahead with --accept {shlex.quote(accept)}"
    return problem, fix


def objections(removal: Removal) -> list[str]:
    """Each with its fix."""
    texts: list[str] = []
    for same in grouped((objection.cause, objection) for objection in removal.impact.objections).values():
        texts += ("; ".join(filter(None, problem_and_fix(one, removal))) for one in same[:_MOST_SHOWN])
        if more := len(same[_MOST_SHOWN:]):
            texts.append(f"and {more} more like that, which --dry-run -o json lists")
    return texts


def refusal(removal: Removal) -> str:
    """Every objection, in one line."""
    texts = objections(removal)
    if len(texts) < 2:
        return "".join(texts)
    numbered = " ".join(f"({number}) {sentence(text)}" for number, text in enumerate(texts, 1))
    return f"{len(removal.impact.objections)} things stand in the way. {numbered.removesuffix('.')}"


def _still_enabled(plugin: str, console: object) -> str:
    return f"the console plugin {plugin} stays enabled in {console}; remove it from spec.plugins there"


def _of_uses(removal: Removal) -> Iterator[str]:
    for going, use in removal.impact.mentions:
        if not going.root.certain:
            continue
        if kinds.of(going.obj) == kinds.CONSOLE_PLUGIN:
            yield _still_enabled(going.obj.name, use.by)
        elif use.need is Need.NAMED:
            yield (
                f"{going.obj.ref} is deleted, but {use.by} stays and still grants to that name; remove "
                "the entry there"
            )
        else:
            yield f"{going.obj.ref} is deleted although others may rely on it: {use.clause}"


def _of_plugins(removal: Removal, purged: Collection[str]) -> Iterator[str]:
    """Those that only the purge deletes."""
    scene = removal.scene
    for plugin in (obj for obj in scene.of_kind(kinds.CONSOLE_PLUGIN) if obj.uid in purged):
        for user in (obj for obj in scene.objects.values() if plugin.ref in scene.details(obj).names):
            yield _still_enabled(plugin.name, user.ref)


def _of_resources(removal: Removal, refused: Mapping[str, str]) -> Iterator[str]:
    kept = [resource.obj for resource in removal.resources if resource.kept and not resource.shared_with]
    if (
        removal.choices.operands
        and removal.install.objects
        and (stuck := list(filter(foreign_finalizers, kept)))
    ):
        yield (
            f"nothing will act on the finalizers of {counted(len(stuck), 'kept resource')}, such as "
            f"{stuck[0].ref}, so deleting one later hangs until the operator is installed again"
        )
    if removal.released:
        names = series((str(obj.ref) for obj in removal.released), 3)
        yield f"kept operands run with {names}, so olm-gc removes the CSV as their owner, and they stay"
    for going in removal.requested(Step.RESOURCES):
        by, obj = refused.get(going.obj.uid), going.obj
        if removal.is_default(obj) and (by or foreign_finalizers(obj)):
            when = f"{by} refuses its deletion" if by else "the operator recreates it"
            yield (
                f"the operator created {obj.ref} itself. If {when}, it is deleted after the operator and its "
                "finalizers are removed, so its external resources are not cleaned up"
            )
        elif by:
            yield f"{by} refuses to let {obj.ref} be deleted now, so that is tried again after the others"
    at_risk = [going.obj for going in removal.walk if going.tie is Tie.DEFINED_BY and not going.root.certain]
    if at_risk:
        yield (
            f"the operator made the CRDs of {words.kinds_of(obj.ref for obj in at_risk)}, such as "
            f"{at_risk[0].ref}. olm-gc saves those and does not delete them, but a finalizer may"
        )


def notices(
    removal: Removal, refused: Mapping[str, str], finalizers: Collection[str], purged: Collection[str]
) -> Iterator[str]:
    """What to know before going ahead. None of it stops the uninstall."""
    for csv in (csv for install in removal.installs for csv in install.csvs):
        if message := removal.scene.details(csv).message or csv.annotations.get(UNINSTALL_MESSAGE):
            yield f"the authors of {csv.name} say: {' '.join(message.split())}"
    if not removal.install.objects:
        yield f"package {removal.install} is not installed, so only what it left is removed"
    if theirs := [
        removal.walk.going[key].obj.ref
        for key in sorted(removal.theirs)
        if removal.walk.going[key].root.certain
    ]:
        names = series(map(str, sorted(theirs)), 5)
        yield f"{words.kinds_of(theirs)} that the operator did not create would be deleted too: {names}"
    yield from dict.fromkeys((*_of_uses(removal), *_of_plugins(removal, purged)))
    yield from _of_resources(removal, refused)
    for finalizer, objects in grouped(
        (name, obj) for obj, name in outcome.finalizers_on_others(removal, finalizers)
    ).items():
        yield (
            f"the operator's finalizer {finalizer} is on {series((str(obj.ref) for obj in objects), 3)}. "
            "Unless the operator removes it first, deleting those later hangs"
        )
    for dependency, why in removal.spared.items():
        command = uninstall_command(dependency.package, dependency.namespace)
        stays = f"it stays because {why}" if why else "--with-dependencies would uninstall it too"
        yield f"nothing else requires the dependency {dependency}; {stays}. To remove it later, run {command}"
