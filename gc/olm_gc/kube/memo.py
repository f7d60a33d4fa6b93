"""What is remembered of a cluster between readings, for as long as the connection lasts."""

from dataclasses import dataclass, field

from olm_gc.model.kinds import AnyKind
from olm_gc.model.olm import Bundle


@dataclass
class Memo:
    # How many objects each kind had when it was last counted.
    sizes: dict[AnyKind, float] = field(default_factory=dict)
    # By kind and namespace: when the right to list it was last asked about, and the answer.
    reviews: dict[tuple[AnyKind, str], tuple[float, bool]] = field(default_factory=dict)
    # Each optional kind and namespace that has been listed with success.
    listed: set[tuple[AnyKind, str]] = field(default_factory=set)
    # By namespace, and then by the ConfigMap's UID and resourceVersion.
    bundles: dict[str, dict[tuple[str, str], Bundle]] = field(default_factory=dict)
