"""Dumps as people have them, and snapshots."""

import json
import tracemalloc

import anyio
import pytest
import yaml

from olm_gc.files import documents, json_reader, limits
from olm_gc.model import kinds
from olm_gc.model.errors import InputError
from olm_gc.sources.dump.source import DumpSource
from tests.support import build, cases, judging

CASE = "still-in-use"
OBJECTS = cases.objects(CASE)
AS_LIST = {"apiVersion": "v1", "items": OBJECTS, "kind": "List"}
YAML = yaml.safe_dump_all(OBJECTS)


def typed_list(kind):
    items = [obj for obj in OBJECTS if obj["kind"] == kind]
    bare = [
        {key: value for key, value in item.items() if key not in ("kind", "apiVersion")} for item in items
    ]
    return json.dumps({"apiVersion": items[0]["apiVersion"], "kind": f"{kind}List", "items": bare})


FORMS = {
    "yaml list": yaml.safe_dump(AS_LIST).encode(),
    "empty documents": f"---\n# a comment\n---\n{YAML}\n---\n".encode(),
    "bom and crlf": YAML.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16 yaml": YAML.encode("utf-16"),
    "utf-16 json": json.dumps(AS_LIST, indent="\t").replace("\n", "\r\n").encode("utf-16"),
    "appended typed lists": "\n".join(map(typed_list, {obj["kind"] for obj in OBJECTS})).encode(),
    "twice": json.dumps(OBJECTS * 2).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_as_the_clean_one(tmp_path, form):
    (tmp_path / "dump.txt").write_bytes(FORMS[form])
    found, clean = judging.report(from_file=str(tmp_path / "dump.txt")), judging.report(*OBJECTS, base=[])
    differing = dict.fromkeys(("generatedAt", "files", "suggestions"))
    assert found | differing == clean | differing


def test_files_folders_and_stdin_add_up_and_other_files_are_skipped(cli):
    folder = cli.home / "must-gather/namespaces/ops"
    folder.mkdir(parents=True)
    (folder / "a.YML").write_text(yaml.safe_dump_all(OBJECTS[:5]))
    (cli.home / "b.json").write_text(json.dumps(OBJECTS[5:10]))
    for name, junk in {
        "pod.log": b"x",
        "etcd.json": b'[{"a": 1}]',
        "x.yaml": b"{{ no",
        "y.json": b"\xff\x80a",
    }.items():
        (folder / name).write_bytes(junk)
    report = cli.report(
        "-f", "must-gather", "-f", "b.json", "-f", "-", stdin=json.dumps(OBJECTS[10:]).encode()
    )
    cases.check_report(CASE, report)
    assert report["warnings"][0].startswith("skipped 1 file with no objects")
    assert report["warnings"][1].startswith("skipped 2 failed reads")
    (folder / "cut.json").write_text(json.dumps(AS_LIST)[:500])
    incomplete = cli("--dry-run", "-o", "json", "-f", "must-gather")
    assert incomplete.returncode == 3
    assert ["cut.json: line 1, column" in problem["message"] for problem in incomplete.json["problems"]] == [
        True
    ]


def test_of_two_versions_the_later_counts_in_either_order():
    old = build.role("r", labels=build.owned())
    new = old | {"metadata": old["metadata"] | {"resourceVersion": "10", "labels": {}}}
    assert judging.report(old, new)["findings"] == judging.report(new, old)["findings"] == []
    new["metadata"]["resourceVersion"] = "1"
    with pytest.raises(InputError, match="neither is newer"):
        judging.report(old, new)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
BAD = {
    "cut json": (json.dumps(AS_LIST, indent=1)[:3000], r"line \d+, column \d+"),
    "cut yaml list": (yaml.safe_dump(AS_LIST).rpartition("- apiVersion")[0], "has no kind"),
    "appended yaml": (yaml.safe_dump(AS_LIST) * 2, r"line \d+, column 1: a key is repeated"),
    "one page": (json.dumps(AS_LIST | {"metadata": {"continue": "x"}}), "only one page"),
    "wrong type": (json.dumps(build.role("r", "all")), "ClusterRole r: Expected"),
    "no namespace": (json.dumps(build.account("a", None)), "has no namespace"),
    "two clusters": (json.dumps([build.namespace("kube-system") for _ in range(2)]), "another cluster"),
    "empty": ("", "holds no Kubernetes objects"),
    "deep json": ("[" * 100_000, "nested more than 200"),
    "deep yaml": ("- " * 100_000, "nested more than 200"),
    "deep flow yaml": ("a: " + "[" * 100_000, "nest"),
    "alias bomb": (BOMB, "aliases expand"),
    "alias cycle": ("&a [*a]", "aliases expand"),
    "deep item": ('{"items": [' + "[" * 300 + "]" * 300 + '], "kind": "List", "apiVersion": "v1"}', "nested"),
    "huge number": ('[{"a": ' + "1" * 5000 + "}]", "a number cannot be read"),
    "empty int": ("a: !!int ''", "line 1, column 4: a number or tagged value"),
    "empty float": ("a: !!float ''", "a number or tagged value"),
    "wrong bool": ("a: !!bool maybe", "a number or tagged value"),
    "list as key": ("[a]: b", "a key is not text"),
    "merged text": ("<<: a", "only mappings can be merged"),
    "python tag": ("!!python/object/apply:os.getcwd []", "line 1"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_input_is_refused_with_its_name_and_cause(tmp_path, name):
    text, cause = BAD[name]
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(InputError, match=f"bad.yaml: .*{cause}"):
        DumpSource([str(tmp_path / "bad.yaml")])


def test_yaml_values_are_those_of_pyyaml():
    text = """
    base: &base {a: 1, b: [0x1f, 1.5e+3, -.inf, ~, yes, "yes", '', !!str 3, ! 4x, !!binary aGk=], &k c: }
    one: {a: 2, <<: *base}
    two: {<<: [{a: 3}, *base], "<<": quoted, *k : again}
    block: |
      010
    """
    assert documents.parse(text, "x") == [yaml.safe_load(text)]
    assert documents.parse("{1: 2026-01-01, on: =}", "x") == [{"1": "2026-01-01", "on": "="}]


@pytest.mark.parametrize("write", [json.dumps, lambda dump: documents.to_yaml([dump])], ids=["json", "yaml"])
def test_a_large_file_is_never_held_in_memory(tmp_path, write):
    items = [build.obj("example.com/v1", "Big", f"b{n}", spec=f"{n} é" * 20_000) for n in range(60)]
    path = tmp_path / "dump"
    path.write_text(write(AS_LIST | {"items": items}))
    tracemalloc.start()
    try:
        DumpSource([str(path)])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 3


@pytest.mark.parametrize("size", [1, 2, 3, 7, 64])
def test_json_reads_alike_wherever_a_chunk_ends(size):
    def parsed(text):
        chunks = (text[start : start + size] for start in range(0, len(text), size))
        return list(json_reader.load_all(chunks, lambda entry: entry, None))

    values = [{"a": -12.5e-7, "items": [1234567, "\U0001f600 \\", {"b": [None]}, []], "z": {}}, [], 1e21]
    text = "\n".join(json.dumps(value, indent=1) for value in values)
    assert parsed(text) == values
    for broken in (text[:40], text.replace("null", "nul"), text.replace("567,", "567"), text[:5] + "}"):
        with pytest.raises(json.JSONDecodeError) as theirs:
            json.loads(broken)
        place = f"line {theirs.value.lineno}, column {theirs.value.colno}:"
        with pytest.raises(limits.MalformedError, match=place):
            parsed(broken)


def test_a_json_key_that_is_repeated_is_refused_as_in_yaml():
    with pytest.raises(InputError, match="the key 'exclude' is repeated"):
        documents.parse('{"exclude": ["a"], "exclude": ["b"]}', "c.json")


def test_only_a_dump_without_field_managers_warns_of_them():
    role = build.role("r")

    def warnings():
        return sum("managedFields" in warning for warning in judging.report(role)["warnings"])

    assert warnings() == 1
    role["metadata"]["managedFields"] = [{"manager": "kubectl"}]
    assert warnings() == 0


def test_openshifts_mirror_of_a_role_is_not_read(tmp_path):
    role = build.role("r")
    path = tmp_path / "dump.json"
    path.write_text(json.dumps([role, role | {"apiVersion": "authorization.openshift.io/v1"}]))
    source, groups = DumpSource([str(path)]), (build.RBAC, "authorization.openshift.io")
    listings = [anyio.run(source.read, kinds.kind_of("ClusterRole", group), None) for group in groups]
    assert [len(listing.items) for listing in listings] == [1, 0]


def test_a_file_past_the_size_limit_is_refused_unread(cli):
    with (cli.home / "huge.json").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    assert "larger than the limit" in cli("--dry-run", "-f", "huge.json").refusal(2)


def test_a_dump_says_what_it_lacks_and_is_never_acted_on(cli):
    report = judging.report(*build.grant("gone"), base=[])
    assert not report["complete"]
    lacks, _, weakens = report["warnings"][0].partition("weakens")
    assert ("workloads" in lacks, "workload-running" in weakens, "in-use" in weakens) == (True, True, True)
    assert "nothing can be deleted from a dump" in cli("sweep", "--yes", "-f", cases.path(CASE)).refusal(2)


def test_a_snapshot_holds_no_secrets_and_records_what_it_could_not_read(cluster, cli):
    leaky = build.deployment("d", "gone", annotations={"note": "hunter2"})
    leaky["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": "hunter2"}]
    leaky["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] = "hunter2"
    cluster.load([*build.base(), *build.grant("gone"), leaky, build.csv("op.v1", spec={"x": leaky["spec"]})])
    whole = cli("snapshot", "-o", "yaml")
    assert (whole.returncode, "hunter2" in whole.stdout) == (0, False)
    assert len(cases.findings(cli.report("-f", "-", stdin=whole.stdout.encode()), reason="in-use")) == 3
    partial = cli("snapshot", kubeconfig=cluster.restricted(("list", "deployments")))
    assert partial.returncode == 3
    assert len(cases.findings(cli.report("-f", "-", stdin=partial.stdout.encode()), verdict="unknown")) == 3


def test_a_snapshot_keeps_what_protects_or_attributes_and_no_contents(cluster, cli):
    crowd = {f"example.com/note-{number}": "hunter2" for number in range(40)}
    kept = build.account("kept", labels=build.owned() | crowd | {"olm-gc/keep": "yes"})
    kept["metadata"]["labels"] |= dict.fromkeys(crowd, "x")
    claimed = build.account("claimed", labels=build.owned(), annotations=crowd | {"example.com/ours": "1"})
    client = build.obj("oauth.openshift.io/v1", "OAuthClient", "login", secret="hunter2")
    widget = build.obj("widget.example.com/v1", "Widget", "w", "ops", spec={"password": "hunter2"})
    runner = build.deployment("d", "other")
    runner["spec"]["template"]["spec"]["containers"][0]["command"] = ["/bin/widgetd", "--password=hunter2"]
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}}
    claim = build.obj("v1", "PersistentVolumeClaim", "data", "ops", spec=claim | {"storageClassName": "fast"})
    definitions = [
        build.crd("OAuthClient", "oauth.openshift.io", scope="Cluster"),
        build.package_crd("Widget", "widget"),
    ]
    cluster.load([*build.base(), *definitions, kept, claimed, client, widget, runner, claim])
    worker = cli.worker("--dry-run", "--protect=[{name: ours, key: example.com/ours}]").leading()
    worker.until(lambda: cli("status").returncode == 0)
    worker.stop()

    text = cli("snapshot").stdout
    cluster.remove(claim)

    assert "hunter2" not in text
    items = {cases.name_of(obj): obj for obj in json.loads(text)["items"]}
    assert build.names([client, widget, claim]) <= set(items)
    assert items["Deployment/ops/d"]["spec"]["template"]["spec"]["programs"] == ["widgetd"]
    assert items["ServiceAccount/ops/kept"]["metadata"]["managedFields"][0]["manager"]
    report = cli.report("-f", "-", stdin=text.encode())
    assert set(cases.findings(report, reason="protected")) == build.names([kept, claimed])
    assert not any("managedFields" in warning for warning in report["warnings"])


def test_a_snapshot_records_a_refused_list_as_the_sweep_saw_it(cluster, cli):
    cluster.load_case("bundles-share-a-name")
    limited = cluster.restricted(("list", "configmaps"))
    saved = cli("snapshot", kubeconfig=limited).stdout.encode()

    def verdicts(report):
        return {name: (entry["verdict"], entry["reason"]) for name, entry in cases.findings(report).items()}

    live = verdicts(cli.report(kubeconfig=limited))
    assert json.loads(saved)["olmGcSnapshot"]["denied"]["UnpackedBundle.olm-gc"]
    assert verdicts(cli.report("-f", "-", stdin=saved)) == live
