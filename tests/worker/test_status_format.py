"""What the leader publishes, without a server."""

from datetime import UTC, datetime, timedelta

import pytest

from olm_gc.model.errors import UserError
from olm_gc.model.objects import ConfigMap, Meta
from olm_gc.model.settings import Settings
from olm_gc.state import status

GIVEN = {
    "exclude": ["clusterrole/a*", "ops/b"],
    "protect": [{"name": "fleet", "field-manager": "fleetagent"}],
    "marks": [{"name": "own", "owner-kind": "Thing.example.com", "name-key": "thing"}],
    "grace": "90s",
    "kubeconfig": "/secret/place",
}
SETTINGS = Settings.model_validate(GIVEN)


def stored(changes=None, **fields):
    data = status.render(status.Status("me", "1", False, **fields), SETTINGS)
    return ConfigMap(Meta(status.NAME), data=data | (changes or {}))


def test_the_published_settings_are_a_valid_configuration_without_the_connection():
    _, written = status.parse(stored())
    assert Settings.model_validate(written) == SETTINGS.model_copy(update={"kubeconfig": None})
    assert (written["grace"], written["resync"]) == ("1m30s", "10m")


def test_a_sweep_gets_what_the_worker_protects_and_nothing_else():
    expected = Settings.model_validate({key: GIVEN[key] for key in ("exclude", "protect")})
    assert status.worker_protections([ConfigMap(Meta("other")), stored()]) == expected
    assert status.worker_protections([ConfigMap(Meta("other"))]) is None


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"settings": "{"}, "damaged"),
        ({"settings": "{}"}, "damaged"),
        ({"settings": '{"exclude": ["a/b/c/d"], "protect": []}'}, "damaged"),
        ({"format": "2"}, "later olm-gc"),
    ],
)
def test_settings_that_cannot_be_understood_never_read_as_no_excludes(changes, said):
    with pytest.raises(UserError, match=said):
        status.worker_protections([stored(changes)])


def test_long_lists_keep_what_is_due_soonest_and_fit_a_configmap():
    start = datetime(2027, 1, 1, tzinfo=UTC)
    items = [
        status.Item("ServiceAccount", "ops", f"{n}{'x' * 200}", "owner", start - timedelta(seconds=n))
        for n in range(5000)
    ]
    configmap = stored(waiting=items, set_aside=items, problems=["p" * 9000] * 100)
    published, _ = status.parse(configmap)
    assert sum(map(len, configmap.data.values())) < 700 * 1024
    assert (published.waiting_total, published.waiting[0]) == (5000, items[-1])
