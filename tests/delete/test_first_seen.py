"""With --grace-from first-seen, a sweep deletes only what an earlier one found orphaned too."""

from tests.support import build


def test_grace_counts_from_the_first_sweep_and_starts_over_after_a_reinstall(cluster, cli):
    role, csv = build.role("r", labels=build.owned()), build.csv("gone.v1.0.0")
    cluster.load([*build.base(), role])

    def sweep():
        assert cli.sweep("--grace=1ms", "--grace-from=first-seen").returncode == 0
        return "kept" if build.names([role]) <= cluster.names() else "deleted"

    assert cli("sweep", "--dry-run", "--grace-from=first-seen").returncode == 0
    assert not list(cli.backups.glob("*"))
    assert sweep() == "kept"
    cluster.add(csv)
    assert sweep() == "kept"
    cluster.remove(csv)
    assert sweep() == "kept"
    assert sweep() == "deleted"
    assert cli("restore", cli.backups, "--yes").returncode == 0
