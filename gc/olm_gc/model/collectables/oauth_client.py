"""An OAuthClient always counts as in use: outside programs log in through it, and the cluster cannot tell."""

from olm_gc.model.collectable import UNKNOWABLE, Collectable, Wave
from olm_gc.model.kind import Kind, commands_only
from olm_gc.model.objects import Obj

# It holds a secret, so only its metadata is read.
KIND = commands_only(Kind("OAuthClient", "oauth.openshift.io", "oauthclients", Obj))
_CAUSE = (UNKNOWABLE, "outside programs may log in through it, so only a reviewer's approval deletes it")
COLLECTABLES = [Collectable(KIND, Wave.PURGED_LATE, used_by=(), keeps=lambda _: [_CAUSE])]
