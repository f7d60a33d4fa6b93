"""What the worker remembers of olm-gc/keep protects from the worker and from commands."""

from olm_gc.model import kinds
from tests.support import build, cases
from tests.support.cluster import STATE


def test_a_role_and_a_crd_stay_after_an_upgrade_has_erased_their_mark(cluster, cli):
    role, crd = build.role("r", labels=build.owned()), build.package_crd("Widget", "widget")
    for obj in (role, crd):
        obj["metadata"]["labels"]["olm-gc/keep"] = "true"
    cluster.load([*build.base(), role, crd])

    def label(obj, labels):
        cluster.client.request("PATCH", cluster.client.path(obj), {"metadata": {"labels": labels}})

    def stored(text):
        return sum(str(configmap).count(text) for configmap in cluster.list(kinds.CONFIG_MAP, STATE))

    worker = cli.worker().leading()
    worker.until(lambda: stored('"keep":') == 2)
    for obj in (role, crd):
        label(obj, {"olm-gc/keep": None, "version": "2"})
    worker.until(lambda: stored('"keep":""') == 2)

    purge = cli("purge", "widget", "--dry-run", "--grace=0s", "--output=json")
    assert not cases.to_delete(purge.json)
    assert "OLM may have erased" in cases.findings(cli.report())[cases.name_of(role)]["message"]

    label(role, {"olm-gc/keep": "false"})
    worker.until(lambda: cases.name_of(role) not in cluster.names())
