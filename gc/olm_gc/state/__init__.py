"""The ledger, the breaker and the worker's status."""
