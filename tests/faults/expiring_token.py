"""An exec plugin whose tokens the test's server really stops accepting.

The server issues none that lasts under ten minutes, so this signs with the test control plane's own key.
Usage: KEY NAMESPACE ACCOUNT UID LOG LIFE [ANNOUNCED_LIFE]
"""

import base64
import json
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

# The server accepts a token for this long after it has expired.
_LEEWAY = 60


def _encoded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def sign(key_file, claims):
    key = serialization.load_pem_private_key(Path(key_file).read_bytes(), None)
    text = ".".join(_encoded(json.dumps(part).encode()) for part in ({"alg": "ES256"}, claims))
    numbers = utils.decode_dss_signature(key.sign(text.encode(), ec.ECDSA(hashes.SHA256())))
    return f"{text}.{_encoded(b''.join(number.to_bytes(32) for number in numbers))}"


def main(key_file, namespace, account, uid, log, life, announced=None):
    now = time.time()
    claims = {
        "iss": "https://127.0.0.1",
        "aud": ["https://127.0.0.1"],
        "sub": f"system:serviceaccount:{namespace}:{account}",
        "exp": round(now + float(life) - _LEEWAY),
        "kubernetes.io": {"namespace": namespace, "serviceaccount": {"name": account, "uid": uid}},
    }
    status = {"token": sign(key_file, claims)}
    if announced:
        status["expirationTimestamp"] = datetime.fromtimestamp(now + float(announced), UTC).isoformat()
    with Path(log).open("a") as file:
        print(status["token"], file=file)
    version = "client.authentication.k8s.io/v1"
    print(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))


if __name__ == "__main__":
    main(*sys.argv[1:])
