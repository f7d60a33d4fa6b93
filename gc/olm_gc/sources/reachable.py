"""A live cluster as the commands read it."""

from olm_gc.kube.api import Api
from olm_gc.kube.errors import SilenceError, UnreachableError
from olm_gc.model.cluster import StoredState
from olm_gc.model.errors import UserError
from olm_gc.model.settings import Settings
from olm_gc.sources.live import LiveSource
from olm_gc.state.stored import load_state


class ReachableSource(LiveSource):
    """For commands, which should say in one line that there is no cluster to talk to."""

    def __init__(self, api: Api, settings: Settings) -> None:
        self._settings = settings
        super().__init__(api, self._load_if_reachable)

    async def _load_if_reachable(self) -> StoredState:
        error = self.discovery.error
        if error and (error.code == 401 or isinstance(error, SilenceError | UnreachableError)):
            raise UserError(f"cannot use {self.api.server} (context {self.api.context}): {error.cause}")
        return await load_state(
            self.api, self._settings.state_namespace, search=not self._settings.ignore_other_installs
        )
