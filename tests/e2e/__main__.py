"""Installs, uninstalls and restores a package on a throw-away cluster with OLM. It deletes things.

Prints one Markdown row: operator, uninstall's exit status, removed of total, left, restored, and the
uninstall's seconds. All else goes to stderr. Exits 1 unless all is clean. The operator stays installed.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.e2e import install
from tests.e2e.cluster import CheckError, Cluster
from tests.e2e.compare import compare


def arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.e2e", description=__doc__)
    add = parser.add_argument
    add("package")
    add("--context", required=True, help="the kubeconfig context; the current one is never assumed")
    add("--catalog", default="operatorhubio-catalog", help="the CatalogSource (default: %(default)s)")
    add("--catalog-namespace", default="olm", help="its namespace (default: %(default)s)")
    add("--channel", help="instead of the package's default channel")
    add("--namespace", help="where to install (default: the package's name)")
    add("--own-namespace", action="store_true", help="have it watch only that namespace, instead of all")
    add("--sample", type=Path, help="a YAML file of resources to create, instead of the CSV's alm-examples")
    add(
        "--uninstall-args", type=shlex.split, default=[], help="more, as in --uninstall-args=--include-likely"
    )
    add("--quiet", type=float, default=15, help="seconds in which nothing may come or go (default: 15)")
    add("--timeout", type=float, default=300, help="seconds that each wait may take (default: 300)")
    options = parser.parse_args()
    # kubectl takes an empty context, as from an unset make variable, for the current one.
    if not (options.package and options.context):
        parser.error("name the package and the context, as in: make e2e PACKAGE=keda CONTEXT=kind-kind")
    if options.sample and not options.sample.is_file():
        parser.error(f"{options.sample} is not a file")
    if not shutil.which("kubectl"):
        parser.error("kubectl is not on PATH")
    options.namespace = options.namespace or options.package
    return options


def say(text):
    print(f"{time.strftime('%T')} {text}", file=sys.stderr, flush=True)


def olm_gc(cluster, *args):
    args = [*args, "--yes", "--context", cluster.context]
    say(f"olm-gc {shlex.join(args)}")
    # A setting in the environment could name another kubeconfig than kubectl's.
    env = {name: value for name, value in os.environ.items() if not name.startswith("OLM_GC_")}
    return subprocess.run([sys.executable, "-m", "olm_gc", *args], stdout=sys.stderr, env=env).returncode


def report(outcome):
    for reason, count in sorted(outcome.uncounted.items()):
        say(f"Not counted: {count} {reason}")
    for key in sorted(outcome.left):
        say(f"Left: {key}")
    for key in sorted(outcome.lost):
        say(f"Was there before, and is gone: {key}")


def restore(cluster, package, backups, csv_name, specs):
    """What is wrong after a restore."""
    if status := olm_gc(cluster, "restore", backups):
        return [f"restore exited {status}"]
    try:
        cluster.retry(install.succeeded_csv, cluster, package)
        objects = cluster.settled()
        name = install.succeeded_csv(cluster, package)["metadata"]["name"]
    except CheckError as error:
        return [str(error)]
    problems = [] if name == csv_name else [f"{name} is installed instead of {csv_name}"]
    for key, spec in specs.items():
        if key not in objects or "deletionTimestamp" in objects[key]["metadata"]:
            problems.append(f"{key} is not back")
        elif objects[key].get("spec") != spec:
            problems.append(f"{key} has the spec {objects[key].get('spec')} instead of {spec}")
    return problems


def check(options, backups):
    cluster, package = Cluster(options.context, options.timeout, options.quiet), options.package
    if install.subscriptions(cluster, package):
        raise CheckError(f"{package} is already installed, so what came with it cannot be told")
    say("Listing everything")
    before = cluster.settled()
    install.prepare(cluster, before, options)
    prepared = cluster.settled()

    say(f"Installing {package} in {options.namespace}")
    install.subscribe(cluster, options)
    csv = cluster.retry(install.succeeded_csv, cluster, package)
    csv_name = csv["metadata"]["name"]
    idle = cluster.settled()  # Its webhooks come up, and some operators make a resource themselves.
    samples = install.create_samples(cluster, csv, options, say)
    say(f"{csv_name} succeeded. Samples: {', '.join(map(str, samples)) or 'none'}")
    installed = cluster.settled()
    # An operator that does nothing leaves nothing, which would pass for a clean uninstall.
    made = [key for key in installed.keys() - idle.keys() - set(samples) if key.kind != "Event"]
    say(f"Objects that came after the samples: {len(made)}")
    specs = {key: installed[key].get("spec") for key in samples if key in installed}

    start = time.monotonic()
    args = ["--operands", "delete", "--backup-dir", backups, *options.uninstall_args]
    status = olm_gc(cluster, "uninstall", package, *args)
    seconds = time.monotonic() - start
    outcome = compare(before, prepared, installed, cluster.settled(), options.catalog_namespace)
    report(outcome)

    problems = restore(cluster, package, backups, csv_name, specs)
    for problem in problems:
        say(f"Not restored: {problem}")
    total, left = len(outcome.came), len(outcome.left)
    lost = f", and {len(outcome.lost)} wrongly removed" if outcome.lost else ""
    restored = "no" if problems else "yes"
    print(
        f"| {csv_name} | {status} | {total - left} of {total}{lost} | {left} | {restored} | {seconds:.0f} |"
    )
    return not (status or left or lost or problems)


def main():
    options = arguments()
    try:
        with tempfile.TemporaryDirectory() as backups:
            return 0 if check(options, backups) else 1
    except CheckError as error:
        return str(error)


if __name__ == "__main__":
    sys.exit(main())
