"""Each format of a report, live and saved."""

import csv
import io
import json
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import click
import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from olm_gc.cli.main import cli as commands
from olm_gc.model.errors import InputError
from olm_gc.reports import formats, reasons, sentences
from olm_gc.reports.schema import decode
from tests.cli.reporting import entry, fleet, report, unreached
from tests.support import cases

OLD = Path(__file__).parent / "report-0.1.0.json"
ODD = '=1+1|<img src=x onerror="y">`[a](http://b)*\x1b[2J\n# c'
SHOWN = ODD.replace("\x1b", "\\x1b").replace("\n", "\\n")
CRD = entry(
    "things.example.com",
    "remains",
    kind="CustomResourceDefinition",
    nextStep="Purge it.",
    commands=[{"command": "kubectl delete things --all -A", "destroys": "2 things"}],
)


def render(name, data):
    return click.unstyle(formats.render(name, decode(data)))


def run(*words):
    return CliRunner().invoke(commands, list(map(str, words)), catch_exceptions=False).stdout


def odd_report():
    texts = dict.fromkeys(("namespace", "message", "riskMessage", "packageEvidence", "nextStep", "note"), ODD)
    odd = entry(ODD, "broken", ODD, risk="high", commands=[{"command": ODD, "destroys": ODD}], **texts)
    return report(odd, context=ODD, user=ODD, warnings=[ODD], problems=[ODD])


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("href", "src")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize("name", ["table", "wide", "html", "markdown", "csv"])
def test_a_saved_report_gives_what_the_live_command_gave(tmp_path, name):
    live = ("sweep", "--dry-run", f"--from-file={cases.path('finalizer-removed')}", "-o")
    saved = tmp_path / "saved.YML"
    saved.write_bytes(run(*live, "yaml").replace("\n", "\r\n").encode("utf-16"))
    texts = (run("report", saved, "-o", name), run(*live, name))
    assert len({re.sub(r"\d\d:\d\d:\d\dZ", "", text) for text in texts}) == 1
    assert "widget-critical" in texts[0]


@pytest.mark.parametrize("name", formats.NAMES)
def test_a_report_of_version_0_1_opens_whole(name):
    text = run("report", OLD, "-o", name)
    assert all(finding["name"] in text for finding in json.loads(OLD.read_text())["findings"])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "is empty"),
        ('{"kind": "List", "items": []}', "is not an olm-gc report"),
        ('{"schema": 2}', "later olm-gc"),
        ('{"schema": 1, "checks": []}', "missing required field"),
        ('{"schema": 1, "clusters": []}', "clusters"),
        (json.dumps(report(generatedAt="monday")), "monday"),
        (json.dumps(report(entry("a", risk="dire"))), r"findings\[0\].risk"),
    ],
)
def test_a_file_that_is_no_report_is_named(tmp_path, text, said):
    (tmp_path / "x.json").write_text(text)
    with pytest.raises(InputError, match=f"x.json: .*{said}"):
        run("report", tmp_path / "x.json")


@pytest.mark.parametrize("data", [odd_report(), fleet(odd_report())])
def test_names_stay_text_in_html_and_the_page_needs_nothing_else(data):
    page = Page(render("html", data))
    assert not page.tags & {"img", "script", "link"}
    assert all(link.startswith("#") for link in page.links)
    assert f"{SHOWN}/{SHOWN}" in page.texts


def test_names_stay_text_in_markdown():
    markdown = MarkdownIt("commonmark").enable("table")
    page = Page(markdown.render(render("markdown", odd_report())))
    assert not page.tags & {"img", "a", "em"}
    assert {f"{SHOWN}/{SHOWN}", f"{SHOWN}\n"} <= set(page.texts)


@pytest.mark.parametrize("name", ["html", "markdown"])
def test_names_stay_text_in_a_diff(tmp_path, name):
    for file, data in (("old", report(context=ODD)), ("new", odd_report())):
        (tmp_path / file).write_text(json.dumps(data))
    text = run("diff", tmp_path / "old", tmp_path / "new", "-o", name)
    page = Page(text if name == "html" else MarkdownIt("commonmark").enable("table").render(text))
    assert not page.tags & {"img", "a", "em", "script"}
    assert {f"{SHOWN}/{SHOWN}", "1 new, 0 changed, 0 resolved, 0 unverified, 0 unchanged."} <= set(page.texts)


def test_names_stay_text_in_a_spreadsheet_a_terminal_and_junit():
    row, problem = csv.DictReader(io.StringIO(render("csv", odd_report())))
    assert (row["name"], row["verdict"], problem["verdict"]) == (f"'{SHOWN}", "broken", "problem")
    assert "\x1b[2J" not in formats.render("table", decode(odd_report()))
    suite = ElementTree.fromstring(render("junit", odd_report() | {"removed": [entry("gone")]}))[0]
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert suite[0].get("name").endswith(SHOWN)


def test_the_table_shows_each_operator_once_and_a_running_one_last():
    running = entry("a", "suspect", "alive", objections=["no-owner", "package-installed"], risk="high")
    table = render("table", report(running, entry("b"), entry("c", package=None), CRD, installed=["alive"]))
    assert re.findall(r"^([a-z][\w ]*)(?: \(\w+\))?: \d", table, re.MULTILINE) == [
        "widget",
        "no known operator",
        "alive",
    ]
    for part in ("high risk       1   1 suspect", "X is package-installed.", "Next: Purge it.", "1 CRD."):
        assert part in table


@pytest.mark.parametrize("name", ["table", "html", "markdown"])
def test_no_leftovers_is_said_only_of_a_whole_and_empty_report(name):
    assert "No leftovers" in render(name, report())
    thin = report(notSeen=[{"resource": "clusterroles"}])
    for data in (report(CRD), report(entry("a", "broken")), report(problems=["roles"]), thin):
        assert "No leftovers" not in render(name, data)


@pytest.mark.parametrize(
    ("command", "other"), [("plan", "Needed by a vetoed object."), ("apply", "Not part of this plan.")]
)
def test_a_summary_gives_one_reason_for_each_object_and_no_flag_for_a_vetoed_one(command, other):
    vetoed = entry("one", "remains", kind="Thing", reason="resource-left", approved=False)
    document = decode(report(vetoed, entry("role"), command=command, toDelete=[]))
    said = set(reasons.shared(document, document.entries))
    assert said == {"1 Thing. Vetoed in the plan.", f"1 orphan. {other}"}


def test_a_purge_shows_what_it_deletes_apart_from_what_it_keeps():
    table = render("table", report(entry("role"), CRD, command="purge", toDelete=["uid-role"]))
    order = ["To keep: 1", "kubectl delete things", "Destroys: 2 things", "To delete: 1", "ClusterRole role"]
    assert sorted(order, key=table.index) == order


@pytest.mark.parametrize("name", ["table", "html", "markdown"])
def test_a_purge_counts_a_crds_roles_and_gives_commands_only_for_what_it_leaves(name):
    unused = {"kind": "Namespace", "name": "ops", "command": "kubectl delete ns ops", "destroys": "all in it"}
    operators = [{"package": "widget", "state": "uninstalled", "unused": [unused]}]
    text = render(
        name, report(CRD | {"roles": 4}, command="purge", toDelete=[CRD["uid"]], operators=operators)
    )
    assert all(part in text.lower() for part in ("the 4 roles", "kubectl delete ns ops", "all in it"))
    assert "Purge it" not in text


def test_verify_counts_what_it_found_and_lists_what_is_gone():
    gone = {"kind": "Role", "name": "b", "note": "it is gone"}
    table = render("table", report(entry("a"), command="verify", skipped=[gone]))
    assert table.endswith("Gone: 1 object\n  Role b\n\n1 of 2 previewed objects found.\n")


def test_operators_lists_packages_that_left_nothing_too():
    data = report(entry("a"), CRD, installed=["alive"], command="operators")
    rows = [" ".join(line.split()) for line in render("table", data).splitlines()]
    assert {"widget uninstalled low 1 orphan, 1 CRD", "alive installed - no leftovers"} <= set(rows)
    sheet = csv.DictReader(io.StringIO(render("csv", data)))
    assert [(row["package"], row["remains"]) for row in sheet] == [("widget", "1"), ("alive", "0")]


def test_a_fleet_starts_with_totals_and_a_rollup_by_operator():
    data = fleet(report(entry("a", risk="high")), report(entry("a"), CRD, context="test"), unreached("down"))
    top = " ".join(render("table", data).partition("Context")[0].split())
    assert top.startswith("3 clusters, 1 not reached 3 leftovers of 1 operator.")
    assert "widget 2 high 2 orphans, 1 CRD" in top
    assert all("not reached" in render(name, data) for name in ("html", "markdown"))


def test_contexts_of_one_cluster_count_once():
    narrow = report(context="shop", uid="same", problems=["roles"])
    clone = report(entry("a"), cluster={"context": "clone", "server": "https://127.0.0.2", "uid": "same"})
    data = fleet(narrow, *(report(entry("a"), context=name, uid="same") for name in ("ops", "dev")), clone)
    top = " ".join(render("table", data).partition("Context")[0].split())
    assert top.startswith("2 clusters in 4 contexts 2 leftovers of 1 operator.")
    assert "widget 2 low 2 orphans" in top
    assert all("2 leftovers of 1 operator" in render(name, data) for name in ("html", "markdown"))


@pytest.mark.parametrize(("action", "said"), [("none", True), ("failed", False), ("deleted", False)])
def test_nothing_was_deleted_is_said_only_if_nothing_was_tried(action, said):
    assert ("Nothing was deleted" in sentences.totals(decode(report(entry("a", action=action))))) is said
