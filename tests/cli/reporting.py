"""Reports as they are saved, built by hand."""

READ = ["ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition", "Service", "ServiceAccount"]


def entry(name, verdict="orphan", package="widget", kind="ClusterRole", objections=(), **fields):
    return {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": kind,
        "namespace": None,
        "name": name,
        "uid": f"uid-{name}",
        "verdict": verdict,
        "reason": objections[0] if objections else "owner-gone",
        "message": "Its owner is gone.",
        "risk": "low",
        "action": "none",
        "package": package,
        "attribution": package and "proven",
        "objections": [{"reason": reason, "by": "x", "message": f"x is {reason}"} for reason in objections],
    } | fields


def report(*entries, context="prod", uid=None, installed=(), problems=(), **fields):
    def having(*verdicts):
        return [entry for entry in entries if entry["verdict"] in verdicts]

    return {
        "schema": 1,
        "version": "0.2.0",
        "generatedAt": "2030-01-02T03:04:05Z",
        "dryRun": True,
        "complete": not problems,
        "cluster": {"context": context, "server": "https://127.0.0.1", "uid": uid or f"uid-{context}"},
        "read": READ,
        "findings": having("orphan", "held", "suspect", "unknown"),
        "remains": having("remains"),
        "broken": having("broken"),
        "operators": [
            {"package": package, "state": "installed" if package in installed else "uninstalled"}
            for package in sorted({*filter(None, (entry["package"] for entry in entries)), *installed})
        ],
        "problems": [{"resource": problem, "message": f"cannot list {problem}"} for problem in problems],
    } | fields


def unreached(context):
    return report(problems=["cluster"], cluster={"context": context, "server": "", "uid": None}, read=[])


def fleet(*reports):
    return {"schema": 1, "clusters": list(reports)}
