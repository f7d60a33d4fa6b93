"""What the ledger remembers. It is stored, put in snapshots and given to the judge in this one shape."""

from typing import NamedTuple

from msgspec.structs import replace

from olm_gc.model.objects import Ref, Struct


class InstallingCsv(NamedTuple):
    """A CSV whose InstallPlan wrote an object."""

    namespace: str
    name: str
    packages: tuple[str, ...] = ()


class Shipment(NamedTuple):
    """An unpacked bundle that ships an object's kind and name."""

    package: str
    csv: str
    # Of the manifest; see `Manifest`.
    digest: str = ""
    marks: tuple[str, ...] = ()
    # Whether the bundle is in one of --catalog-namespaces, and whether the object is no older than it.
    trusted: bool = False
    came_first: bool = False
    # Whether all of the bundle could be read.
    whole: bool = True


class InstalledExtension(NamedTuple):
    """A ClusterExtension that used an account to install its package."""

    extension: str
    package: str


class Program(NamedTuple):
    """The names under which a package's operator writes objects."""

    names: tuple[str, ...]
    # The package's first trace, in seconds since the epoch.
    since: float


class Entry(Struct):
    """What is known of one object."""

    kind: str
    installers: tuple[InstallingCsv, ...] = ()
    # When it was first seen orphaned, in seconds since the epoch.
    since: float | None = None
    # For an unmarked account: the owners of the binding that it was made with, which is deleted first.
    made_with: tuple[Ref, ...] = ()
    shipments: tuple[Shipment, ...] = ()
    # Whether an InstallPlan created it, rather than found it.
    created: bool = False
    # For an account: the ClusterExtensions that installed as it.
    installations: tuple[InstalledExtension, ...] = ()
    # The package whose uninstall proved that its operator made the object, and how. Only its note has this.
    made_by: tuple[str, str] | None = None
    # Set once it was seen marked olm-gc/keep, which OLM erases when it writes the object again.
    # It is a digest of what such a write changes too, or empty if that can no longer tell. See `keep_marks`.
    keep: str | None = None

    @property
    def remembers(self) -> bool:
        """Whether it holds anything but a grace clock."""
        return replace(self, since=None) != Entry(self.kind)

    def merged(self, later: "Entry") -> "Entry":
        """Combine two entries. The later one's grace start wins, if it has one."""
        packages: dict[tuple[str, str], set[str]] = {}
        for installer in (*self.installers, *later.installers):
            packages.setdefault(installer[:2], set()).update(installer.packages)
        return Entry(
            self.kind,
            tuple(InstallingCsv(*csv, tuple(sorted(names))) for csv, names in sorted(packages.items())),
            later.since or self.since,
            later.made_with or self.made_with,
            tuple(sorted({*self.shipments, *later.shipments})),
            self.created or later.created,
            tuple(sorted({*self.installations, *later.installations})),
            later.made_by or self.made_by,
            self.keep if later.keep is None else later.keep,
        )


NO_ENTRY = Entry("")
# By the object's UID.
Entries = dict[str, Entry]
# By package.
Programs = dict[str, Program]
