"""Which Secrets an uninstall saves. It skips those that are issued again, since a copy would not work."""

from olm_gc.judge import marks
from olm_gc.model.objects import Obj

# From OpenShift 4.16, on a generated pull Secret. Earlier ones name their account as a token does.
_PULL_SECRET_ACCOUNT = "openshift.io/internal-registry-auth-token.service-account"
_OLM_CA_HASH = "olmcahash"
ACCOUNT_KEYS = (marks.TOKEN_ACCOUNT, _PULL_SECRET_ACCOUNT)


def account_of(secret: Obj) -> str | None:
    """The ServiceAccount for which a token or a pull Secret was issued."""
    return next(filter(None, map(secret.annotations.get, ACCOUNT_KEYS)), None)


def is_olm_certificate(secret: Obj) -> bool:
    return _OLM_CA_HASH in secret.annotations and secret.name.endswith("-cert")


def is_saved(secret: Obj) -> bool:
    return not (account_of(secret) or is_olm_certificate(secret))
