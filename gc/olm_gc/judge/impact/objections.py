"""Objections to a deletion. `reports/uninstall_words.py` has a sentence for each cause."""

from enum import StrEnum
from typing import NamedTuple

from olm_gc.model.objects import Obj, Ref


class Cause(StrEnum):
    # About an object that would go.
    IN_USE = "in-use"
    PROTECTED = "protected"
    MANAGED = "managed"
    PLATFORM = "platform"
    KEPT = "kept"
    KEPT_FROM_FINALIZER = "kept-from-finalizer"
    SOMEONE_ELSES = "someone-elses"
    OTHER_INSTALL = "other-install"
    REMADE_BY_OWNER = "remade-by-owner"
    ADMISSION = "admission"
    # About the package's resources.
    OPERANDS = "operands"
    OTHER_COPY = "other-copy"
    NOT_SERVED = "not-served"
    OPERATOR_DOWN = "operator-down"
    NOT_INSTALLED = "not-installed"
    DELETE_DISABLED = "delete-disabled"
    # About the install.
    PART_OF_OLM = "part-of-olm"
    REQUIRED = "required"
    # About the run.
    UNCHECKED = "unchecked"
    RIGHTS = "rights"
    CANNOT_SAVE = "cannot-save"
    LIMIT = "limit"
    HALTED = "halted"


# --accept overrules these, for one object.
ACCEPTABLE = (Cause.IN_USE, Cause.OTHER_COPY, Cause.NOT_SERVED, Cause.DELETE_DISABLED)


class Objection(NamedTuple):
    cause: Cause
    obj: Obj | None
    # The object, tool or finalizer that is the cause.
    by: str = ""
    # The details, as part of a sentence.
    clause: str = ""
    # If `obj` is only deleted as a dependent: the object that olm-gc itself would delete.
    root: Ref | None = None
