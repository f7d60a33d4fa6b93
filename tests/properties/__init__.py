import os

from hypothesis import HealthCheck, settings


def seeded(examples, *, whole=False):
    """The same examples on every run and every machine, however slow, unless `make soak` gives a seed.

    The soak tries all of them, `make test` half, and `make quick` a quarter.
    """
    divisor = 1 if whole or "SOAK_SEED" in os.environ else 4 if os.environ.get("FEWER_EXAMPLES") else 2
    return settings(
        max_examples=examples // divisor,
        derandomize=not os.environ.get("SOAK_SEED"),
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
