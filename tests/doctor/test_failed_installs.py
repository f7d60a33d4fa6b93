"""`doctor` names what keeps OLM v0 from installing."""

import pytest

from tests.support import build, unpack

CRD = build.crd("Widget", "widget.example.com")
EMPTY = unpack.empty_config_map()
JOB = unpack.job(EMPTY)
UNPACK_FAILED = "bundle unpacking failed. Reason: DeadlineExceeded"


@pytest.fixture
def errors(cluster, cli):
    def diagnose(*objects):
        cluster.load([*build.base("olm"), *objects])
        if JOB in objects:
            unpack.fail(cluster, JOB)
        result = cli("doctor", "-o", "json")
        found = [check for check in result.json["findings"] if check["severity"] == "error"]
        assert result.returncode == (1 if found else 0)
        return {check["check"]: f"{check['subject']} {check['message']} {check['mend']}" for check in found}

    return diagnose


def subscription(**status):
    made = build.subscription("widget")
    return made | {"spec": made["spec"] | {"sourceNamespace": "olm"}, "status": status}


def failed_plan(message):
    plan = build.install_plan("widget.v2", [build.role("r"), CRD], phase="Failed", step="Unknown")
    plan["status"]["conditions"] = [{"type": "Installed", "status": "False", "message": message}]
    return plan


@pytest.mark.parametrize("older_olm", [False, True])
def test_a_failed_unpack_names_its_job(errors, older_olm):
    failed = {"type": "BundleUnpackFailed", "status": "True", "message": UNPACK_FAILED}
    said = (
        [failed_plan(UNPACK_FAILED), subscription(installPlanRef={"name": "install-widget.v2"})]
        if older_olm
        else [subscription(conditions=[failed])]
    )
    found = errors(*said, EMPTY, JOB)
    assert found.keys() == {"bundle-unpack-failed"}
    assert f"kubectl delete job/{unpack.NAME} configmap/{unpack.NAME} -n olm" in found["bundle-unpack-failed"]


def test_a_failed_plan_names_its_crd(errors):
    plan = failed_plan('risk of data loss updating "widgets.widget.example.com"')
    found = errors(plan, subscription(installPlanRef={"name": "install-widget.v2"}))
    assert "Failed at CustomResourceDefinition widgets.widget.example.com" in found["failed-install-plan"]


def test_a_failed_plan_that_was_replaced_is_no_error(errors):
    assert not errors(failed_plan("no"), subscription(installPlanRef={"name": "install-later"}))


def test_too_many_groups_are_named(errors):
    groups = [build.obj("operators.coreos.com/v1", "OperatorGroup", name, "ops") for name in ("a", "b")]
    found = errors(*groups, build.csv("widget.v1"))
    assert "the OperatorGroups a and b" in found["too-many-operator-groups"]
