"""The marks on the volumes and Secrets that an uninstall keeps, so that it can be undone."""

from datetime import timedelta

# On both: whose data it is, and which uninstall kept it.
PACKAGE = "olm-gc/kept-for"
UNINSTALL = "olm-gc/uninstall"

# On a PersistentVolume: its reclaim policy before it became Retain, and when that was.
OLD_POLICY = "olm-gc/reclaim-policy"
RETAINED_AT = "olm-gc/retained-at"
RETAIN = "Retain"

# The label and the type of a saved Secret.
SAVED_LABEL = "olm-gc/saved-secret"
SAVED_TYPE = "olm-gc/saved-secret"
# On a saved Secret: the NAMESPACE/NAME of the original, and the size of its data in bytes.
SAVED_FROM = "olm-gc/saved-from"
SIZE = "olm-gc/bytes"
# After this long, a purge deletes a saved Secret without `--data delete`.
SECRET_RETENTION = timedelta(days=30)
