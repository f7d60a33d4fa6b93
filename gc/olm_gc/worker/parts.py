"""What a worker keeps whether or not it leads, and what each term as leader works with."""

from dataclasses import dataclass, replace

from olm_gc.model.policy import Policy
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

    @property
    def policy(self) -> Policy:
        """Made anew each time, since it holds a date. It has no grace: the controller applies that."""
        return replace(self.settings.policy, young=lambda _: False, owners=(), operators=(), thorough=False)
