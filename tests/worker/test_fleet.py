"""The worker's commands across contexts."""

import json

from olm_gc.demo.control_plane import free_port


def test_an_unreachable_cluster_is_named_fails_the_exit_code_and_stops_no_other(cluster, cli, install):
    config = json.loads(cluster.kubeconfig.read_text())
    config["clusters"].append({"name": "down", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}})
    config["contexts"].insert(0, {"name": "down", "context": {"cluster": "down", "user": "demo"}})
    (kubeconfig := cli.home / "fleet").write_text(json.dumps(config))
    cli.worker().leading()

    def run(status, *args):
        result = cli(*args, "--all-contexts", kubeconfig=kubeconfig)
        assert (result.returncode, "Failed on 1 of 2 clusters: down" in result.text) == (status, True)
        return result

    assert "Paused deletions in demo" in run(1, "pause").text
    down, up = run(3, "status", "-o", "json").json["clusters"]
    assert (bool(down["error"]), up["breaker"]["cause"]) == (True, "paused")
    assert "Resumed." in run(1, "resume").text
    assert "Has every permission" in run(3, "doctor").text
    config["users"].append(
        {"name": "bad", "user": {"client-certificate-data": "aGk=", "client-key-data": "aGk="}}
    )
    config["contexts"][0]["context"]["user"] = "bad"
    kubeconfig.write_text(json.dumps(config))
    assert "Unclosed" not in run(3, "doctor").text
    assert "Paused" in cli("pause", env={"OLM_GC_OUTPUT": "html"}).text
