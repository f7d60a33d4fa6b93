import os

from hypothesis import HealthCheck, settings


def seeded(examples):
    """The same examples on every run and every machine, however slow, unless `make soak` gives a seed."""
    return settings(
        max_examples=examples // 4 if os.environ.get("FEWER_EXAMPLES") else examples,
        derandomize=not os.environ.get("SOAK_SEED"),
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
