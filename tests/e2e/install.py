"""Installs a package as an admin would."""

import json

import yaml

from tests.e2e.cluster import CheckError, Key

OLM = "operators.coreos.com"


def manifest(api_version, kind, name, **rest):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **rest}


def subscriptions(cluster, package):
    return [s for s in cluster.get(f"subscriptions.{OLM}", "-A")["items"] if s["spec"]["name"] == package]


def prepare(cluster, before, options):
    """Creates the namespace and its OperatorGroup, unless they exist."""
    namespace = options.namespace
    if Key("", "Namespace", "", namespace) not in before:
        cluster.apply(manifest("v1", "Namespace", namespace), namespace)
    if not any((key.kind, key.namespace) == ("OperatorGroup", namespace) for key in before):
        spec = {"targetNamespaces": [namespace]} if options.own_namespace else {}
        cluster.apply(manifest(f"{OLM}/v1", "OperatorGroup", namespace, spec=spec), namespace)


def subscribe(cluster, options):
    spec = {"name": options.package, "source": options.catalog, "sourceNamespace": options.catalog_namespace}
    if options.channel:
        spec["channel"] = options.channel
    cluster.apply(manifest(f"{OLM}/v1alpha1", "Subscription", options.package, spec=spec), options.namespace)


def succeeded_csv(cluster, package):
    """The CSV that the package's Subscription installed. Raises unless it has succeeded."""
    if not (found := subscriptions(cluster, package)):
        raise CheckError(f"{package} has no Subscription")
    status = found[0].get("status", {})
    if not (name := status.get("installedCSV")):
        reasons = [
            c.get("message") or c["type"] for c in status.get("conditions", []) if c["status"] == "True"
        ]
        raise CheckError(f"{package} has no CSV: {'; '.join(reasons) or 'OLM gives no reason'}")
    csv = cluster.get(f"clusterserviceversions.{OLM}", name, "-n", found[0]["metadata"]["namespace"])
    status = csv.get("status", {})
    if status.get("phase") != "Succeeded":
        raise CheckError(f"{name} is {status.get('phase')}: {status.get('message')}")
    return csv


def create_samples(cluster, csv, options, say):
    """Returns their keys. All of a file must be accepted, but examples often need what the cluster lacks."""
    if options.sample:
        samples = filter(None, yaml.safe_load_all(options.sample.read_text()))
        return [Key.of(cluster.retry(cluster.apply, sample, options.namespace)) for sample in samples]
    examples, keys = json.loads(csv["metadata"].get("annotations", {}).get("alm-examples") or "[]"), []
    for example in examples:
        try:
            keys.append(Key.of(cluster.apply(example, options.namespace)))
        except CheckError as error:
            say(f"Skipped the example {example['kind']}: {error}")
    if examples and not keys:
        raise CheckError("None of the CSV's examples was accepted. Pass --sample")
    return keys
