"""How far a Deployment's Pods have come. Only `uninstall` reads this, and only of an operator's own."""

from olm_gc.model.objects import Conditions, Obj, Struct


class RolloutSpec(Struct):
    replicas: int | None = None


class RolloutStatus(Conditions):
    observed_generation: int | None = None
    replicas: int | None = None
    ready_replicas: int | None = None
    available_replicas: int | None = None
    unavailable_replicas: int | None = None


class Rollout(Obj):
    spec: RolloutSpec | None = None
    status: RolloutStatus | None = None

    @property
    def ready(self) -> bool | None:
        """Whether any of its Pods is, or None if Kubernetes has not reported on it."""
        if self.terminating or (self.spec and self.spec.replicas == 0):
            return False
        if self.status is None or self.status == RolloutStatus():
            return None
        return bool(self.status.ready_replicas or self.status.available_replicas)
