"""Nothing on a cluster refers to the web console's links, downloads, quick starts or samples."""

from olm_gc.model.collectable import Collectable, Wave
from olm_gc.model.kind import Kind
from olm_gc.model.objects import Obj

COLLECTABLES = [
    Collectable(Kind(name, "console.openshift.io", f"{name.lower()}s", Obj), Wave.SWEPT, used_by=())
    for name in ("ConsoleLink", "ConsoleCLIDownload", "ConsoleQuickStart", "ConsoleYAMLSample")
]
