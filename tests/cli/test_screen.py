"""The default table fits on one screen, and the wide one keeps everything."""

import os
import termios
from contextlib import suppress

import click
import pytest

from olm_gc.model.findings import INVENTORY_REASONS, REASONS
from olm_gc.reports import formats, reasons
from olm_gc.reports.formats import table
from olm_gc.reports.schema import decode
from tests.cli.reporting import entry, fleet, report, unreached
from tests.support import build

CRD = "CustomResourceDefinition"
WORST = entry(
    "open-door",
    "held",
    "zebra",
    "ClusterRoleBinding",
    ["in-use"],
    risk="high",
    riskMessage="system:authenticated can read every Secret",
    grantsEveryone=True,
)


def aged(packages, name="op", **fields):
    entries = [WORST]
    for number in range(packages):
        package = f"{name}-{number}"
        entries += [
            entry(f"{package}-admin", package=package, risk="high", riskMessage=f"{name} can do anything"),
            entry(f"{package}-role", "suspect", package, objections=["no-owner"]),
            entry(f"{package}.example.com", "remains", package, CRD, reason="crd-left", instances=None),
        ]
    return report(*entries, source="dump", **fields)


def lines(data, output="table"):
    return click.unstyle(formats.render(output, decode(data))).splitlines()


def flat(data, output="table"):
    return " ".join(" ".join(lines(data, output)).split())


@pytest.mark.parametrize("columns", [40, 80, 200])
@pytest.mark.parametrize("name", ["op", "x" * 240])
def test_a_report_of_any_size_fits_in_70_lines(monkeypatch, columns, name):
    monkeypatch.setenv("COLUMNS", str(columns))
    for packages in (0, 1, 3, 6, 12, 22, 300):
        gaps = [f"{name} {number}" for number in range(packages)]
        skipped = [{"kind": "Role", "name": gap, "note": gap} for gap in gaps]
        chosen = [f"uid-{name}-{number}-admin" for number in range(packages)]
        sweep = aged(packages, name, warnings=gaps, problems=gaps)
        purge = aged(packages, name, command="purge", toDelete=chosen, skipped=skipped)
        for data in (sweep, purge, fleet(*(aged(3, name, context=f"c{n}") for n in range(packages + 1)))):
            assert len(lines(data)) <= 70
            assert "system:authenticated can read every Secret" in flat(data)


def test_the_worst_comes_first_then_operators_and_each_shared_reason_once():
    text = flat(aged(100))
    order = [
        "High risk: 101 held ClusterRoleBinding open-door system:authenticated can read every Secret.",
        "OPERATOR RISK LEFTOVERS zebra high 1 held",
        "100 CRDs. A dump does not show whether they are empty.",
        "-o wide",
        "301 leftovers: 100 orphans, 1 held, 100 suspect, 100 CRDs.",
    ]
    assert sorted(order, key=text.index) == order
    assert text.count("A dump does not show") == 1
    shown = text.count("high 1 orphan, 1 suspect, 1 CRD")
    assert f"and {100 - shown} more: {100 - shown} orphans" in text


def test_every_reason_for_keeping_has_words():
    for verdict, causes in (REASONS | INVENTORY_REASONS).items():
        document = decode(report(*(entry(cause, verdict, reason=cause) for cause in causes)))
        assert "The reason is" not in " ".join(reasons.shared(document, document.entries))


def test_wide_lists_every_object_and_a_small_report_is_shown_whole():
    assert all(f"op-{number}-role" in flat(aged(100), "wide") for number in range(100))
    assert lines(aged(1)) == lines(aged(1), "wide")
    assert all(f"op-{number}-role" in flat(aged(7)) for number in range(7))


def test_a_large_fleet_names_each_cluster_that_was_not_read():
    data = fleet(*(aged(3, context=f"c{number}") for number in range(60)), unreached("down"))
    assert "down: not reached" in flat(data)


@pytest.mark.parametrize("output", ["table", "wide", "html", "markdown", "csv", "openreports"])
def test_an_uninstall_names_the_data_at_stake_in_every_format(output):
    claim = {"kind": "PersistentVolumeClaim", "namespace": "shop", "name": "data-0"}
    database = {
        "kind": "Database",
        "namespace": "shop",
        "createdAt": "2029-12-30T00:00:00Z",
        "fate": "delete",
    }
    operands = [database | {"name": f"db-{number}", "owns": [claim]} for number in range(1000)]
    removed = [entry("widget", "removed", kind="Subscription")]
    data = report(
        command="uninstall", preview={"package": "widget"}, toDelete=[], operands=operands, removed=removed
    )
    text = flat(data, output)
    assert all(
        part in text for part in ("db-0", "age 3d", "owns PersistentVolumeClaim shop/data-0", "Subscription")
    )
    assert output == "openreports" or "db-999" in text


def test_after_an_uninstall_it_says_what_went_what_failed_and_what_stays():
    operands = [
        {"kind": "Database", "name": "done", "fate": "delete", "action": "deleted"},
        {
            "kind": "Database",
            "name": "stuck",
            "fate": "delete",
            "action": "failed",
            "note": "a finalizer keeps it",
        },
    ]
    crd = entry("dbs.example.com", "remains", kind=CRD, action="deleted", roles=4)
    data = report(
        WORST, crd, command="uninstall", preview={"package": "widget"}, toDelete=[], operands=operands
    )
    text = " ".join(click.unstyle(" ".join(table.outcome(decode(data)))).split())
    order = [
        "Database done",
        "dbs.example.com",
        "A finalizer keeps it. Database stuck",
        "What stays",
        "open-door",
    ]
    assert sorted(order, key=text.index) == order
    assert "2 deleted, 4 went along. 1 leftover: 1 held." in text


@pytest.mark.parametrize("output", ["table", "html", "markdown", "csv"])
def test_an_operator_is_not_called_clean_while_a_kind_is_not_seen(output):
    unseen = [{"resource": "storageclasses.storage.k8s.io", "right": "list storageclasses.storage.k8s.io"}]
    assert "no leftovers" in flat(report(installed=["a"], command="operators"), output)
    text = flat(report(installed=["a"], command="operators", notSeen=unseen), output).lower()
    assert "no leftovers" not in text
    assert all(part in text for part in ("not seen", "permission to list storageclasses.storage.k8s.io"))


def test_the_question_follows_a_summary_and_can_show_the_full_list(cluster, cli):
    cluster.load([*build.base(), *(obj for number in range(25) for obj in build.grant(f"op{number}"))])
    terminal = cli.on_terminal("sweep")
    terminal.expect("[y/N]")
    assert len(terminal.screen.splitlines()) <= 70
    assert "ServiceAccount ops/op7" not in terminal.screen
    terminal.answer("", "l")
    terminal.expect("ServiceAccount ops/op7")
    terminal.answer("[y/N]", "n")
    assert terminal.finish() == 1
    assert "ServiceAccount/ops/op7" in cluster.names()


@pytest.mark.parametrize("room", [15, 21, 39, 40])
def test_a_small_screen_names_the_worst_and_what_was_not_read(monkeypatch, room):
    monkeypatch.setenv("COLUMNS", "80")
    for packages in (1, 3, 6, 300):
        gaps = [f"gap {number}" for number in range(packages)]
        skipped = [{"kind": "Role", "name": gap, "note": gap} for gap in gaps]
        chosen = [f"uid-op-{number}-admin" for number in range(packages)]
        plan = aged(packages, command="apply", dryRun=False, toDelete=chosen, skipped=skipped, problems=gaps)
        clusters = fleet(*(aged(3, context=f"c{n}") for n in range(packages)), unreached("down"))
        for shown in (table.screen(decode(plan), room, asking=True), table.fleet(decode(clusters), room)):
            text = click.unstyle("\n".join(shown))
            assert len(shown) <= room
            assert "open-door" in text
            assert "problem" in text.lower()
        text = click.unstyle("\n".join(table.screen(decode(plan), room)))
        assert packages > 6 or all(f"op-{number}-admin" in text for number in range(packages))


def test_on_24_lines_the_plan_is_visible_at_the_question_and_the_list_is_paged(cluster, cli):
    worst = build.binding("worst", "cluster-admin", "gone/nobody", labels=build.owned())
    left = (obj for number in range(25) for obj in build.grant(f"op{number}"))
    cluster.load([*build.base(), *left, worst])
    master, slave = os.openpty()
    termios.tcsetwinsize(slave, (24, 80))
    os.write(master, b"l\nn\n")
    streams = {"stdin": slave, "stdout": slave, "stderr": slave}
    sweep = cli.start("sweep", env={"PAGER": "sh -c 'cat > paged'"}, **streams)
    os.close(slave)
    screen = b""
    with suppress(OSError), os.fdopen(master, "rb", buffering=0) as terminal:
        while data := terminal.read(65536):
            screen += data

    assert sweep.wait() == 1
    # The spinner erases its own line.
    shown = screen.decode().partition("[y/N]")[0].rpartition("\x1b[2K")[2]
    assert len(shown.splitlines()) <= 24
    assert all(part in shown for part in ("Context", "ClusterRoleBinding worst", "Delete 76 objects"))
    assert b"ops/op7" not in screen
    assert "ServiceAccount ops/op7" in (cli.home / "paged").read_text()


@pytest.mark.parametrize("output", ["table", "html", "markdown", "csv"])
@pytest.mark.parametrize("only", [[], ["a"]])
def test_an_operator_whose_csv_is_abandoned_is_not_called_clean(output, only):
    operators = [{"package": "a", "state": "installed", "abandoned": True}]
    text = flat(report(command="operators", operators=operators, settings={"operator": only}), output)
    assert "no leftovers" not in text.lower()
    # A spreadsheet of one package has a row for each leftover, and so none here.
    assert (output == "csv" and only) or "olm-gc uninstall a finishes the job" in text
