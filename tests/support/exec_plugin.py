"""An exec credential plugin that does as its first argument says, and logs what it was asked."""

import json
import os
import sys
import time
from pathlib import Path


def main(script):
    request = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
    log = Path(script["log"])
    runs = len(log.read_text().splitlines()) if log.exists() else 0
    with log.open("a") as file:
        print(json.dumps(request | {"stdin": sys.stdin.isatty()}), file=file)
    print(script.get("say", ""), end="", file=sys.stderr, flush=True)
    while "await" in script and not Path(script["await"]).exists():
        time.sleep(0.05)
    status = script["issue"][min(runs, len(script["issue"]) - 1)]
    print(json.dumps({"apiVersion": request["apiVersion"], "kind": "ExecCredential", "status": status}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
