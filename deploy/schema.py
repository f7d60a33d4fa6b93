"""The chart's values.schema.json: its shape from values.yaml, and `config` from the settings."""

import json
from typing import Any

import pydantic

from olm_gc.model import settings
from olm_gc.model.settings import Settings, key_of
from olm_gc.reports.formats import NAMES

Schema = dict[str, Any]

_SET_BY_THE_CHART = {"listen", "reap_kinds", "catalog_namespaces", "start_paused"}
_FOR_BOTH = ("request_timeout", "log_format", "qps")
_FOR_SWEEPS = ("output", "operator", "owner", "max_deletes", "fail_on_orphans")
CONFIG = [
    name
    for name in (*settings.Judging.model_fields, *settings.Worker.model_fields, *_FOR_BOTH, *_FOR_SWEEPS)
    if name not in _SET_BY_THE_CHART
]


def _text(pattern: str = "") -> Schema:
    return {"type": "string"} | ({"pattern": f"^({pattern})$"} if pattern else {"minLength": 1})


def _list(items: Schema, **more: Any) -> Schema:
    return {"type": "array", "items": items, **more}


def _object(properties: dict[str, Schema], *required: str) -> Schema:
    closed = {"type": "object", "additionalProperties": False, "properties": properties}
    return closed | ({"required": list(required)} if required else {})


_DURATION = r"0|([0-9]{1,9}(\.[0-9]+)?(ms|s|m|h|d))+"
_LABELS = {"type": "object", "additionalProperties": {"type": "string"}}
_QUANTITIES = {"type": "object", "additionalProperties": {"type": ["string", "number"]}}
_OLM = {"enum": ["v0", "v1"]}
_READABLE = _text("[a-z0-9-]+") | {"not": {"enum": ["secrets", "configmaps", "leases"]}}
_READ_RULE = {"apiGroups": _list(_text("[a-z0-9.-]*"), minItems=1), "resources": _list(_READABLE, minItems=1)}
# The values that take more, or less, than the type of their default says.
_VALUES: dict[str, Schema] = {
    "mode": {"enum": ["report", "reap"]},
    "image.repository": _text(),
    "image.digest": _text("|sha256:[0-9a-f]{64}"),
    "image.pullPolicy": {"enum": ["Always", "IfNotPresent", "Never"]},
    "imagePullSecrets": _list(_object({"name": _text()}, "name")),
    "reapKinds": _list(_text()),
    "admissionPolicy.enabled": {"enum": ["auto", True, False]},
    "catalogNamespaces": _list(_text("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"), uniqueItems=True),
    "unseenTokenGrace": _text(f"|{_DURATION}"),
    "extraReadRules": _list(_object(_READ_RULE, *_READ_RULE)),
    "extraEnv": _list(
        _object({"name": _text(), "value": {"type": "string"}, "valueFrom": {"type": "object"}}, "name")
    ),
    "cronJob.schedule": _text(),
    "cronJob.activeDeadlineSeconds": {"type": "integer", "minimum": 1},
    "cronJob.fsGroup": {"type": ["integer", "null"], "minimum": 1},
    "serviceMonitor.interval": _text("([0-9]+(ms|s|m|h))+"),
    "prometheusRule.runbookUrl": _text(r"|https?://[^\s#]+"),
    "grafanaDashboard.labels": _LABELS,
    "networkPolicy.apiServerPorts": _list({"type": "integer", "minimum": 1, "maximum": 65535}, minItems=1),
    "resources.requests": _QUANTITIES,
    "resources.limits": _QUANTITIES,
    "fullnameOverride": _text("|[a-z][a-z0-9-]*"),
    "affinity": {"type": "object"},
}
# What validators check, which pydantic's own schema cannot show.
_SETTINGS: dict[str, Schema] = {
    "olm_removed": {"anyOf": [{"type": "boolean"}, _OLM, _list(_OLM)]},
    "output": {"enum": list(NAMES)},
}
_RULES: dict[str, Schema] = {
    "Protection": {
        "oneOf": [{"required": ["key"]}, {"required": ["field-manager"]}],
        "dependencies": {"value": ["key"]},
    }
}


def _takes(name: str, value: str) -> bool:
    try:
        Settings.model_validate({name: value})
    except pydantic.ValidationError:
        return False
    return True


def _duration(name: str) -> Schema:
    rules = [_text(_DURATION)]
    if not _takes(name, "0s"):
        rules.append({"pattern": "[1-9]"})
    if too_short := [str(seconds) for seconds in range(1, 10) if not _takes(name, f"{seconds}s")]:
        rules.append({"not": {"pattern": rf"^([0{''.join(too_short)}](\.[0-9]+)?s|[0-9]{{1,3}}ms)$"}})
    return {"allOf": rules}


def _plain(field: Schema) -> Schema:
    return {key: value for key, value in field.items() if key not in ("title", "default", "description")}


def _setting(name: str, model: Schema) -> Schema:
    field = _plain(model["properties"][name])
    if name in _SETTINGS:
        return _SETTINGS[name]
    if Settings.flag(name).metavar == settings.DURATION:
        return _duration(name)
    if field["type"] != "array":
        return field
    if not (rule := field["items"].get("$ref", "").rpartition("/")[2]):
        return {"anyOf": [_text(), _list(_text())]}
    shape = model["$defs"][rule]
    keys = {key_of(key): _plain(value) for key, value in shape["properties"].items()}
    return _list(_object(keys, *shape["required"]) | _RULES.get(rule, {}))


def _value(path: str, default: Any) -> Schema:
    """No key is required, since `helm upgrade --reuse-values` brings none that a later chart adds."""
    if path in _VALUES:
        return _VALUES[path]
    if isinstance(default, dict):
        inner = {key: _value(f"{path}.{key}".lstrip("."), value) for key, value in default.items()}
        return _object(inner) if inner else _LABELS
    by_type: dict[type, Schema] = {
        bool: {"type": "boolean"},
        int: {"type": "integer", "minimum": 0},
        str: {"type": "string"},
        list: _list({"type": "object"}),
    }
    return by_type[type(default)]


def render(values: dict[str, Any]) -> str:
    model, schema = Settings.model_json_schema(), _value("", values)
    described = {name: {"description": Settings.model_fields[name].description} for name in CONFIG}
    schema["properties"] |= {
        "config": _object({key_of(name): described[name] | _setting(name, model) for name in CONFIG}),
        "global": {"type": "object", "description": "Helm passes this to every subchart."},
    }
    head = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": "Written by `make manifests`. Change values.yaml, the settings or deploy/schema.py.",
    }
    return json.dumps(head | schema, indent=2) + "\n"
