"""Every alert fires, not before its time, and ends, by promtool's unit tests."""

import subprocess

import pytest
import yaml

from deploy.render import DASHBOARDS
from tests.deploy.prometheus import promtool

RULES = DASHBOARDS / "alerts.yaml"
TESTS = DASHBOARDS / "alerts_test.yaml"


@pytest.mark.server
def test_promtool_sees_every_alert_fire():
    alerts = {
        rule["alert"] for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]
    }
    tests = yaml.safe_load(TESTS.read_text())["tests"]
    fired = {
        check["alertname"] for test in tests for check in test["alert_rule_test"] if check.get("exp_alerts")
    }
    assert fired == alerts
    done = subprocess.run([promtool(), "test", "rules", TESTS], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
