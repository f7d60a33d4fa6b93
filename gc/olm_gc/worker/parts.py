"""What a worker keeps whether or not it leads, and what each term as leader works with."""

from collections.abc import Mapping
from dataclasses import dataclass

from olm_gc.model.policy import Approval
from olm_gc.model.request import GraceEnds, PodReads, Request, Selection, Timing, no_grace
from olm_gc.model.settings import Settings
from olm_gc.sources.cache import Informer
from olm_gc.sources.reflector import Reflector
from olm_gc.state.breaker_rules import Breaker
from olm_gc.state.configmaps import ConfigMaps
from olm_gc.state.ledger_cache import Ledger
from olm_gc.worker.grace import Clock, GraceTracker
from olm_gc.worker.lease import Elector
from olm_gc.worker.metrics import Metrics
from olm_gc.worker.probes import Watchdog


@dataclass(frozen=True)
class Parts:
    settings: Settings
    clock: Clock
    configmaps: ConfigMaps
    informer: Informer
    ledger: Ledger
    grace: GraceTracker
    breaker: Breaker
    breaker_watch: Reflector
    elector: Elector
    metrics: Metrics
    watchdog: Watchdog

    def request(
        self,
        only: Mapping[str, Approval] | None = None,
        *,
        timing: Timing | None = None,
        inventory: bool = False,
    ) -> Request:
        """Without `timing` there is no grace, which shows the controller what is in grace."""
        timing = timing or self.timing(no_grace, no_grace)
        return Request(self.settings.policy, Selection(only=only), timing, inventory, PodReads.NEVER)

    def timing(self, grace_ends: GraceEnds, unseen_token_grace_ends: GraceEnds) -> Timing:
        return Timing(grace_ends, unseen_token_grace_ends, self.settings.timing.tokens_idle_since)
