"""Recording restores in the history."""

from contextlib import suppress
from pathlib import Path

from olm_gc.backup import file_store, history, notes
from olm_gc.backup.history import Outcome
from olm_gc.backup.restoration import Restoration
from olm_gc.kube.api import Api
from olm_gc.kube.errors import ApiError
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Level
from olm_gc.model.text import sentence

_CHANGED = "Its copy had changed since it was backed up."


class RestoreLog:
    """A history that cannot be written must not stand in the way of an undo, so it only sets `error`."""

    def __init__(self, folder: Path, who: dict[str, str | None]) -> None:
        self._path = file_store.new_path(folder, file_store.HISTORY_SUFFIX)
        self._who = who
        self.error = ""

    @classmethod
    async def begin(cls, api: Api, folder: Path, approval: str) -> "RestoreLog":
        who = {"command": "restore", "run": history.new_run(), "approval": approval}
        where = {"user": await api.user(), "context": api.context, "server": api.server}
        with suppress(ApiError):
            where["cluster"] = await api.cluster_uid() or None
        return cls(folder, where | who)

    def record(self, restoration: Restoration) -> None:
        item, risk = restoration.item, restoration.risk
        record = history.of_object(
            item.obj,
            Outcome.RESTORED,
            uid=restoration.live_uid,
            restored_from=item.obj.uid,
            backup=item.backup,
            package=item.note(notes.PACKAGE),
            risk=risk.level if risk else Level.LOW,
            risk_message=risk and risk.message,
            note=sentence(restoration.wider) if restoration.wider else _CHANGED if item.changed else None,
            **self._who,
        )
        try:
            if not self._path.exists():
                file_store.write_whole(self._path, "")
            file_store.append_history(self._path, record)
        except UserError as error:
            self.error = str(error)
