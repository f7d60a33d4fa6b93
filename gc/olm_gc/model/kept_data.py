"""The marks on the volumes and Secrets that an uninstall keeps, so that it can be undone."""

from datetime import timedelta

from olm_gc.model import kinds
from olm_gc.model.objects import Obj

# On both: whose data it is, and which uninstall kept it.
PACKAGE = "olm-gc/kept-for"
UNINSTALL = "olm-gc/uninstall"
# On both: the NAMESPACE/NAME of the claim or the original Secret, and the capacity or the bytes of data.
SAVED_FROM = "olm-gc/saved-from"
SIZE = "olm-gc/size"

# On a PersistentVolume: its reclaim policy before it became Retain, and when that was.
OLD_POLICY = "olm-gc/reclaim-policy"
RETAINED_AT = "olm-gc/retained-at"
RETAIN = "Retain"

# The label and the type of a saved Secret.
SAVED_LABEL = "olm-gc/saved-secret"
SAVED_TYPE = "olm-gc/saved-secret"
SAVED_SECRET = kinds.informational(
    kinds.Kind(
        "SavedSecret",
        kinds.VIEWS,
        "secrets",
        Obj,
        namespaced=True,
        built_in=True,
        selector=SAVED_LABEL,
        view_of=kinds.SECRET,
    )
)
# After this long, a purge deletes a saved Secret without `--data delete`.
SECRET_RETENTION = timedelta(days=30)
