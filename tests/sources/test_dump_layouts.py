"""Folders and archives as collectors write them, whole and damaged."""

import gzip
import io
import json
import subprocess
import tarfile
import zipfile
from collections import defaultdict

import anyio
import pytest
import yaml

from olm_gc.model import kinds
from olm_gc.model.errors import InputError
from olm_gc.sources.dump import archives
from olm_gc.sources.dump.pod_logs import without_logs
from olm_gc.sources.dump.source import DumpSource
from tests.support import build, cases, judging

GONE, LIVE = build.grant("gone"), build.grant("live", namespace="apps")
CSV = build.csv("live.v1.0.0", "apps")
CLUSTER = [*build.base("apps", "kube-system"), *GONE, *LIVE, CSV, build.role("cluster-admin")]
CSVS = "b/cluster-resources/custom-resources/clusterserviceversions.operators.coreos.com/apps"


def by_place(objects):
    places = defaultdict(list)
    for obj in objects:
        places[kinds.BY_NAME[obj["kind"]], obj["metadata"].get("namespace")].append(obj)
    return places.items()


def support_bundle(objects=CLUSTER):
    """Built-in kinds are written with no kind or apiVersion, as some versions of troubleshoot do."""
    files = {
        "version.yaml": "apiVersion: troubleshoot.sh/v1beta2\nkind: SupportBundle\nspec: {}\n",
        "cluster-resources/resources.json": '[{"kind": "APIResourceList", "apiVersion": "v1"}, {"x": 1}]',
        "cluster-resources/pods/logs/apps/one/main.log": "{ no",
        "cluster-resources/pods/apps.json": "null",
        "cluster-resources/pods-errors.json": "{}",
        "cluster-resources/events-errors.json": '{"apps": "forbidden"}',
    }
    for (kind, namespace), items in by_place(objects):
        below = f"/{namespace}" if namespace else ""
        if kind.built_in:
            bare = [{k: v for k, v in item.items() if k not in ("kind", "apiVersion")} for item in items]
            name = "custom-resource-definitions" if kind == kinds.CRD else kind.plural
            suffix = "" if kind == kinds.CLUSTER_ROLE else ".json"
            content = bare if namespace else {"metadata": {}, "items": bare}
            files[f"cluster-resources/{name}{below}{suffix}"] = json.dumps(content, indent=2)
        else:
            stem = f"cluster-resources/custom-resources/{kind.resource}{below}"
            files |= {f"{stem}.json": json.dumps(items), f"{stem}.yaml": yaml.safe_dump(items)}
    return {f"b/{path}": text for path, text in files.items()}


def velero_backup(objects=CLUSTER):
    files = {"metadata/version": "1.1.0\n"}
    for (kind, namespace), items in by_place(objects):
        for obj in items:
            below = f"{f'namespaces/{namespace}' if namespace else 'cluster'}/{obj['metadata']['name']}.json"
            older = obj | {"apiVersion": f"{kind.group}/v0alpha1".lstrip("/")}
            for folder, saved in (("", obj), ("v1-preferredversion/", obj), ("v0alpha1/", older)):
                files[f"resources/{kind.resource}/{folder}{below}"] = json.dumps(saved)
    return files


def must_gather(objects=CLUSTER):
    files = {"g/timestamp": "2026", "g/insights-data/insights.tar.gz": "x", "g/._pods.yaml": "\0\5"}
    for (kind, namespace), items in by_place(objects):
        folder = f"namespaces/{namespace}" if namespace else "cluster-scoped-resources"
        for obj in items:
            place = f"g/{folder}/{kind.group or 'core'}/{kind.plural}/{obj['metadata']['name']}.yaml"
            files[place] = f"---\n{yaml.safe_dump(obj)}"
    return files


def as_folder(files, target):
    for path, text in files.items():
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        (target / path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return str(target)


def as_tar(files, target, mode="w:gz"):
    with tarfile.open(target, mode) as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"./{path}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return str(target)


def as_zip(files, target):
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return str(target)


@pytest.fixture
def report(tmp_path):
    return lambda files, **more: judging.report(from_file=as_folder(files, tmp_path / "dump"), **more)


def one_text_file():
    return {"dump.txt": json.dumps({"kind": "List", "apiVersion": "v1", "items": CLUSTER})}


@pytest.mark.parametrize("save", [as_folder, as_tar, as_zip])
@pytest.mark.parametrize("layout", [support_bundle, velero_backup, must_gather, one_text_file])
def test_each_layout_gives_the_findings_of_a_plain_dump(tmp_path, layout, save):
    found = judging.report(from_file=save(layout(), tmp_path / "dump"))
    assert found["findings"] == judging.report(*CLUSTER, base=[])["findings"]
    assert (cases.orphans(found), found["complete"]) == (build.names(GONE), True)


def test_archives_and_compressed_files_are_read_from_stdin(cli):
    as_tar(must_gather(), cli.home / "a", "w:xz")
    for data in ((cli.home / "a").read_bytes(), gzip.compress(json.dumps(CLUSTER).encode())):
        assert cases.orphans(cli.report("-f", "-", stdin=data)) == build.names(GONE)


WITHOUT_CSV = [obj for obj in CLUSTER if obj is not CSV]
WITHOUT_APPS = [obj for obj in CLUSTER if "apps" not in cases.name_of(obj).split("/")]
ERRORS = "b/cluster-resources/custom-resources/custom-resources-errors.json"
VOLUME = build.obj("example.com/v1", "Volume", "v", "apps", ownerReferences=[build.reference(CSV)], z="HIDE")
NAMESPACES = [build.namespace("ops"), build.namespace("kube-system")]
OPERATOR = build.deployment("controller", "other", "apps", ownerReferences=[build.reference(CSV)])
ONE_NAMESPACE = [
    build.account("default"),
    build.role("system:kube-controller-manager"),
    build.namespace("apps"),
]
PLAIN = {"all.json": json.dumps(WITHOUT_CSV)}


def redacted(*objects):
    return yaml.safe_dump(list(objects)).replace("HIDE", "***HIDDEN***")


def cut_list(dump):
    return dump({"apiVersion": "v1", "kind": "List", "items": [VOLUME, CSV]}).partition("HIDE")[0]


OWNER_NOT_READ = {
    "failed list": support_bundle(WITHOUT_CSV) | {ERRORS: json.dumps({kinds.CSV.resource: "forbidden"})},
    "failed lists": support_bundle(WITHOUT_CSV) | {ERRORS: '{"crdList": "timeout"}'},
    "damaged errors": support_bundle(WITHOUT_CSV) | {ERRORS: '{"cl'},
    "both copies damaged": support_bundle() | {f"{CSVS}.json": "[{", f"{CSVS}.yaml": "- *"},
    "named namespaces": support_bundle(WITHOUT_APPS)
    | {"b/cluster-resources/namespaces.json": json.dumps(NAMESPACES)},
    "skipped namespace": support_bundle([*WITHOUT_APPS, build.namespace("apps")])
    | {"b/cluster-resources/auth-cani-list/apps.json": "[]"},
    "backup of one namespace": velero_backup([o for o in WITHOUT_APPS if o["kind"] != "Namespace"]),
    "no namespaced object": must_gather([obj for obj in CLUSTER if "namespace" not in obj["metadata"]]),
    "must-gather with only the CRD": must_gather(WITHOUT_CSV),
    "backup with only the CRD": velero_backup(WITHOUT_CSV),
    "its Deployment shows it": PLAIN | {"x.json": json.dumps(OPERATOR)},
    "kubectl get without -A": {"x.json": json.dumps([*WITHOUT_APPS, *ONE_NAMESPACE])},
    "redacted": PLAIN | {"x.yaml": redacted(VOLUME, CSV)},
    "wrong type": PLAIN | {"x.json": json.dumps(CSV | {"spec": 1})},
    "cut json": PLAIN | {"x.json": cut_list(json.dumps)},
    "cut yaml": PLAIN | {"x.yaml": cut_list(yaml.safe_dump)},
    "cut in its kind": PLAIN | {"x.json": '{"kind": "ClusterServ'},
    "cut in the last word": PLAIN
    | {"x.yaml": yaml.safe_dump({"apiVersion": "v1", "items": [CSV], "kind": "Li"})},
    "cut utf-16": PLAIN | {"x.yaml": yaml.safe_dump(CSV).encode("utf-16")[:-1]},
    "empty export": PLAIN | {"csvs.yaml": ""},
    "error for an export": PLAIN | {"csv.yaml": "error: You must be logged in to the server\n"},
    "compressed": PLAIN | {"clusterserviceversions.json.gz": "x"},
}
del OWNER_NOT_READ["skipped namespace"]["b/cluster-resources/pods/apps.json"]


@pytest.mark.parametrize("how", OWNER_NOT_READ)
def test_an_owner_that_was_not_read_is_unknown_and_not_gone(report, how):
    found = report(OWNER_NOT_READ[how])
    assert (cases.orphans(found), found["complete"]) == (set(), False)
    assert cases.findings(found)["ClusterRole/live"]["verdict"] == "unknown"


def test_a_crds_label_shows_which_namespace_a_partial_dump_lacks(report):
    crd = build.package_crd("Widget", "widget", namespace="apps")
    found = report(velero_backup([*build.base(), *GONE, crd, build.role("cluster-admin")]))
    assert "lacks apps," in found["problems"][0]["message"]


def test_a_failed_list_of_workloads_leaves_no_orphan(report):
    found = report(support_bundle() | {"b/cluster-resources/deployments-errors.json": '{"ops": "hunter2"}'})
    assert (cases.orphans(found), [problem["resource"] for problem in found["problems"]]) == (
        set(),
        ["deployments"],
    )
    assert "hunter2" not in json.dumps(found)


HARMLESS = {
    "b/x.yaml": redacted(VOLUME),
    "b/volumes.json": cut_list(lambda content: json.dumps(content, indent=2)),
    "b/cluster-resources/custom-resources/services.serving.knative.dev/apps.yaml": "- kind: Service\n  a: *",
    "b/settings.yaml": redacted(build.obj("v1", "ConfigMap", "c", "apps", data={"a": "HIDE"})),
    "b/cluster-resources/configmaps-errors.json": '{"apps": "forbidden"}',
    "b/cluster-resources/endpointslices/apps.json": "[{",
    ERRORS: '{"volumes.example.com/apps": "forbidden"}',
}


@pytest.mark.parametrize("path", HARMLESS)
def test_a_failed_read_of_other_kinds_is_a_warning(report, path):
    found = report(support_bundle() | {path: HARMLESS[path]})
    assert (cases.orphans(found), found["complete"]) == (build.names(GONE), True)
    assert any("failed read" in warning and path in warning for warning in found["warnings"])


@pytest.mark.parametrize("suffix", ["json", "yaml"])
def test_one_whole_copy_of_a_bundles_custom_resources_is_enough(report, suffix):
    found = report(support_bundle() | {f"{CSVS}.{suffix}": "[{ *"})
    assert (cases.orphans(found), found["complete"]) == (build.names(GONE), True)


@pytest.mark.parametrize(
    "damaged", [{"x.yaml": redacted(VOLUME)}, {ERRORS: HARMLESS[ERRORS]}], ids=["file", "list"]
)
def test_a_failed_read_of_a_kind_that_a_mark_names_leaves_that_owner_unknown(tmp_path, damaged):
    files = support_bundle([*CLUSTER, build.crd("Volume", "example.com")]) | damaged
    source = DumpSource([as_folder(files, tmp_path)])
    assert anyio.run(source.read, kinds.kind_of("Volume", "example.com"), None).problem


@pytest.mark.parametrize("held", [build.bundle("gone"), build.token("t", "gone")], ids=["bundle", "token"])
def test_a_damaged_file_that_holds_a_bundle_or_a_token_is_a_failed_read(report, held):
    assert not report(must_gather() | {"x.yaml": redacted(held | {"z": "HIDE"})})["complete"]


def test_of_a_bundle_that_appears_twice_the_readable_copy_counts(tmp_path):
    whole = build.bundle("gone")
    damaged = whole | {"binaryData": {"0.yaml": "***HIDDEN***"}}
    for copies in ([whole, whole], [whole, damaged], [damaged, whole]):
        source = DumpSource([as_folder({"x.json": json.dumps(copies)}, tmp_path)])
        assert [bundle.csv for bundle in anyio.run(source.read, kinds.BUNDLE, None).items] == ["gone.v1.0.0"]


@pytest.mark.parametrize("held", [[], [build.service("other")]], ids=["no namespace", "another namespace"])
def test_nothing_is_called_left_over_or_broken_for_lack_of_a_namespace(report, held):
    hook = build.webhook("hook")
    hook["webhooks"][0]["clientConfig"]["service"]["namespace"] = "apps"
    found = report(must_gather([*build.base(), build.package_crd("Thing", "live", "apps"), hook, *held]))
    assert (found["remains"], found["broken"]) == ([], [])


@pytest.mark.parametrize("scope", ["Namespaced", "Cluster"])
def test_a_dump_with_no_namespaced_object_covers_only_cluster_scoped_custom_resources(tmp_path, scope):
    plain = {"crd.json": json.dumps(build.crd("Volume", "example.com", scope=scope))}
    source = DumpSource([as_folder(plain, tmp_path)])
    assert anyio.run(source.read, kinds.kind_of("Volume", "example.com"), None).served == (scope == "Cluster")


@pytest.mark.parametrize("layout", [must_gather, lambda objects: {"all.json": json.dumps(objects)}])
@pytest.mark.parametrize("case", ["v1-helm-orphan-deleted", "v1-boxcutter-upgraded"])
def test_running_extensions_that_were_not_collected_do_not_look_uninstalled(tmp_path, case, layout):
    running = [*cases.objects(case, "before"), *build.olm_v0(), build.csv("packageserver", "kube-system")]
    collected = [
        obj
        for obj in {cases.name_of(obj): obj for obj in running}.values()
        if obj["kind"] in kinds.BY_NAME and not obj["apiVersion"].startswith(kinds.OLM_V1)
    ]
    crd = build.crd("Gadget", "example.com")
    crd["metadata"] |= {
        "labels": build.extension_owned("mine") | {"olm.operatorframework.io/package-name": "gadget"},
        "ownerReferences": [build.reference(build.extension("mine"))],
    }
    found = judging.report(from_file=as_folder(layout([*collected, crd]), tmp_path))
    assert [operator for operator in found["operators"] if operator["state"] != "installed"] == []
    assert (cases.orphans(found), found["remains"], found["complete"]) == (set(), [], False)
    assert "no ClusterExtension" in found["problems"][0]["message"]


def test_a_must_gather_of_a_cluster_without_extensions_is_complete(report):
    found = report(must_gather([*CLUSTER, *build.olm_v1()]))
    assert (cases.orphans(found), found["complete"]) == (build.names(GONE), True)
    assert {operator["package"]: operator["state"] for operator in found["operators"]} == {
        "gone": "uninstalled",
        "live": "installed",
    }


def test_a_must_gather_without_rbac_says_so(report):
    warning = report(must_gather([*build.base("kube-system"), CSV]))["warnings"][-1]
    assert warning.startswith("the dump holds hardly any RBAC")
    assert "olm-gc snapshot" in warning
    assert "RBAC" not in " ".join(report(must_gather())["warnings"])


def test_a_must_gather_names_the_namespaces_that_it_may_have_left_out(report):
    whole = [*build.base("kube-system"), CSV, build.role("cluster-admin")]
    whole += [build.account("default", name) for name in ("kube-system", "ops")]
    warnings = " ".join(report(must_gather(whole))["warnings"])
    assert "left them out" not in warnings
    assert "restores" not in warnings
    elsewhere = build.role("elsewhere", labels=build.owned(namespace="shop"))
    assert "(shop); if it left them out" in report(must_gather([*whole, elsewhere]))["warnings"][-1]


def test_a_namespace_with_nothing_in_it_was_not_collected():
    left = [build.role("r", labels=build.owned(namespace="far")), build.namespace("far")]
    assert judging.verdict(*left) == "unknown owner-unknown"
    assert judging.verdict(*left, build.account("default", "far")) == judging.ORPHAN


def test_ranchers_bundle_writes_null_as_a_string(tmp_path):
    rules = [{"apiGroups": ["null"], "resources": ["secrets"], "verbs": ["get"]}]
    roles = [build.role("r", rules), build.role("empty", "null", creationTimestamp="null")]
    grant = build.binding("b", "r", "ops/absent", labels=build.owned())
    items = [*judging.BASE, *roles, grant]
    listed = {"apiVersion": "v1", "kind": "List", "metadata": {"continue": "null"}, "items": items}
    folder = as_folder({"yamls/cluster/v1/all.yaml": yaml.safe_dump(listed)}, tmp_path / "dump")
    found = judging.report(from_file=str(folder))
    assert found["complete"]
    assert cases.findings(found)["ClusterRoleBinding/b"]["risk"] == "high"


def test_what_a_default_must_gather_left_out_is_not_called_gone(report):
    sample = [*build.base("kube-system"), build.service("a"), build.account("a"), build.role("a")]
    sample += [build.webhook("hook"), build.binding("b", "absent", "ops/absent")]
    assert report(must_gather(sample))["broken"] == []
    assert len(report(must_gather([*sample, build.role("cluster-admin")]))["broken"]) == 2


def test_a_linked_folder_is_read_once(tmp_path):
    as_folder(PLAIN, tmp_path / "dump")
    (tmp_path / "dump/more").symlink_to(as_folder({"x.json": json.dumps(CSV)}, tmp_path / "elsewhere"))
    (tmp_path / "dump/loop").symlink_to(tmp_path / "dump")
    assert cases.orphans(judging.report(from_file=str(tmp_path / "dump"))) == build.names(GONE)


@pytest.mark.parametrize("save", [as_tar, as_zip, lambda files, target: as_tar(files, target, "w")])
def test_an_archive_that_is_cut_off_anywhere_is_refused(tmp_path, save):
    path = tmp_path / "dump"
    save({"a.json": json.dumps(GONE), "b.json": json.dumps(CSV)}, path)
    whole = path.read_bytes().rstrip(b"\0")
    for size in {*range(512, len(whole), 512), len(whole) // 2, len(whole) - 1}:
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match="damaged or cut off"):
            DumpSource([str(path)])


@pytest.mark.parametrize("save", [as_tar, as_zip])
def test_an_archive_past_a_limit_is_refused(tmp_path, monkeypatch, save):
    monkeypatch.setattr(archives, "MAX_MEMBERS", 3)
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED_BYTES", 2**16)
    for files, cause in (
        (dict.fromkeys("abcd", ""), "more than the limit of 3 files"),
        ({"a.log": " " * 2**22}, "more than the limit of 200 times its size"),
        ({"inner.tar.gz": "x"}, "inner.tar.gz: an archive within a dump is not opened"),
    ):
        with pytest.raises(InputError, match=cause):
            DumpSource([save(files, tmp_path / "dump")])


def test_logs_between_lists_are_skipped_whatever_they_hold(tmp_path):
    marker = "==== {} logs for container main of pod ops/one ====\r\n".format
    logs = marker("START").encode() + b'\xff\0\n{"kind": "x"' + marker("END").encode()
    path = tmp_path / "dump"
    path.write_bytes(json.dumps(WITHOUT_CSV).encode() + b"\n" + logs + json.dumps(CSV).encode())
    assert cases.orphans(judging.report(from_file=str(path))) == build.names(GONE)
    path.write_bytes(json.dumps(WITHOUT_CSV).encode() + b"\n" + logs[:70])
    with pytest.raises(InputError, match="in the middle of a Pod's logs"):
        DumpSource([str(path)])


@pytest.mark.parametrize("size", [1, 100, 1500])
def test_logs_are_skipped_wherever_a_chunk_ends(size):
    marker = "==== {} logs for container main of pod ops/one ====\n".format
    log = marker("START") + "x\n" * 900 + "no newline" + marker("END")
    text = f"a\n{log}{log}b {marker('START')}Cluster info dumped to standard output\n"
    left = "".join(without_logs((text[start : start + size] for start in range(0, len(text), size)), "dump"))
    assert left == "a" + "\n" * 1805 + f"b {marker('START')}"


def test_a_real_cluster_info_dump_shows_what_is_in_use(cluster, cli, kubectl):
    cluster.load([*build.base(), *GONE, build.pod("one", "gone")])
    (cli.home / "rbac.json").write_text(json.dumps([*build.base(), *GONE]))
    for options in (["-o", "json"], ["-o", "yaml"], ["--output-directory", "out"]):
        command = [
            kubectl,
            "--kubeconfig",
            cluster.kubeconfig,
            "--cache-dir",
            "cache",
            "cluster-info",
            "dump",
        ]
        printed = subprocess.run([*command, "-A", *options], cwd=cli.home, capture_output=True, check=True)
        given = "out" if "out" in options else "-"
        assert given == "out" or b"==== START logs" in printed.stdout
        found = cli.report("-f", "rbac.json", "-f", given, stdin=printed.stdout)
        assert set(cases.findings(found, reason="in-use")) == build.names(GONE)
