"""The deleter's order of work, with scripted readings in place of a server."""

from types import SimpleNamespace

import anyio
import pytest

from olm_gc.backup.backup_format import Saved
from olm_gc.delete import deleter as module
from olm_gc.delete.deleter import Deleter
from olm_gc.delete.reading import GONE, Dropped
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Finding, Level, Reason, Risk, Verdict
from olm_gc.model.objects import Meta, Obj


def orphan(kind, name):
    obj = Obj(Meta(name, uid=name, resource_version="1"), f"{kinds.BY_NAME[kind].group}/v1", kind)
    return Finding(obj, Verdict.ORPHAN, Reason.OWNER_GONE, "", (), (), (), Risk(Level.LOW, ""), True, False)


GRANT = [
    orphan("ServiceAccount", "account"),
    orphan("ClusterRole", "role"),
    orphan("ClusterRoleBinding", "binding"),
]


class Script:
    """The verifier and the hooks in one. Each list holds what the next calls give, and then all goes well."""

    def __init__(self, *, dropped=(), rechecks=(), answers=(), refused=None, delays=()):
        self.dropped, self.rechecks, self.answers = list(dropped), list(rechecks), list(answers)
        self.unsaved, self.delays = refused or {}, list(delays)
        self.log = []

    async def verify(self, nominees):
        self.log.append("read")
        dropped = self.dropped.pop(0) if self.dropped else {}
        confirmed = [nominee for uid, nominee in nominees.items() if uid not in dropped]
        return SimpleNamespace(
            confirmed=confirmed,
            saved={finding.obj.uid: [Saved(finding, b"")] for finding in confirmed},
            dropped=dropped,
            problems=[],
            good_until=float("inf"),
            recheck=self.passes,
            recheck_error="it was refused",
            wave=lambda finding: kinds.WAVE[finding.obj.kind],
            route=lambda _: (None, "Orphan"),
            before_delete=lambda _: anyio.lowlevel.checkpoint(),
            after_delete=self.after_delete,
            after_error=lambda *_: None,
        )

    async def passes(self, *_):
        self.log.append("recheck")
        await anyio.sleep(self.delays.pop(0) if self.delays else 0)
        return self.rechecks.pop(0) if self.rechecks else True

    async def after_delete(self, obj, finalizers):
        return finalizers

    async def delete(self, endpoint, obj, propagation):
        self.log.append(obj.name)
        answer = self.answers.pop(0) if self.answers else ()
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def back_up(self, saved):
        self.log.append(f"back up {len(saved)}")
        return self.unsaved

    async def admit(self, batch):
        return len(batch)

    def check(self):
        pass

    def record(self, finding, failure):
        pass

    def refused(self, finding):
        pass

    async def run(self, nominees=GRANT):
        deleter = Deleter(self, self, self, qps=0)
        await deleter.delete(nominees)
        return {uid: str(outcome.action) for uid, outcome in deleter.outcomes.items()}


STAYS = dict.fromkeys(("role", "account"), Dropped("the final check kept it"))


async def test_one_backup_comes_first_and_each_wave_follows_its_own_recheck():
    script = Script()
    assert set((await script.run()).values()) == {"deleted"}
    assert script.log == ["read", "back up 3", "recheck", "binding", "recheck", "role", "recheck", "account"]


async def test_each_crd_has_a_recheck_of_its_own():
    script = Script()
    await script.run([orphan("CustomResourceDefinition", name) for name in "ab"])
    assert script.log[2:] == ["recheck", "a", "recheck", "b"]


async def test_after_a_failed_recheck_a_new_reading_decides():
    script = Script(rechecks=[True, False], dropped=[{}, STAYS])
    assert await script.run() == {"binding": "deleted", "role": "none", "account": "none"}


@pytest.mark.parametrize("answer", [["example.com/hold"], ApiError("delete", "x", "no", 403)])
async def test_what_stays_has_the_later_waves_judged_again(answer):
    script = Script(answers=[answer], dropped=[{}, STAYS])
    assert await script.run() == {"binding": "failed", "role": "none", "account": "none"}


async def test_an_object_with_no_backup_is_not_deleted():
    script = Script(refused={"binding": "too large"}, dropped=[{}, STAYS])
    assert (await script.run())["binding"] == "failed"
    assert script.log == ["read", "back up 3", "read"]


async def test_rechecks_that_keep_failing_end_in_an_error_and_no_deletion():
    script = Script(rechecks=[False] * 9)
    with pytest.raises(UserError, match="it was refused"):
        await script.run()
    assert "binding" not in script.log


@pytest.mark.parametrize(("why", "action"), [(GONE, "deleted"), (Dropped("its owner exists"), "failed")])
async def test_a_lost_answer_counts_as_a_deletion_only_if_the_object_is_gone(why, action):
    script = Script(
        answers=[ApiError("delete", "x", "reset", retry_after=0.001)], dropped=[{}, {"binding": why}]
    )
    assert await script.run(GRANT[2:]) == {"binding": action}


@pytest.mark.parametrize("code", [404, 409])
async def test_what_someone_else_deleted_first_is_not_counted_and_holds_nothing_up(code):
    refusal = ApiError("delete", "x", "no", code, about="binding", retry_after=0.001)
    script = Script(answers=[refusal], dropped=[{}, {"binding": GONE}])
    assert await script.run() == {"binding": "none", "role": "deleted", "account": "deleted"}


async def test_what_is_gone_after_an_error_that_a_proxy_may_have_sent_stays_on_record():
    script = Script(
        answers=[ApiError("delete", "x", "no", 429, retry_after=0.001)], dropped=[{}, {"binding": GONE}]
    )
    assert (await script.run())["binding"] == "deleted"


async def test_a_stalled_recheck_is_made_again_but_a_slow_link_still_deletes(monkeypatch):
    monkeypatch.setattr(module, "_SLOW_RECHECK", 0.05)
    script = Script(delays=[0.2] * 2)
    assert await script.run(GRANT[2:]) == {"binding": "deleted"}
    assert script.log[2:] == ["recheck", "recheck", "binding"]
