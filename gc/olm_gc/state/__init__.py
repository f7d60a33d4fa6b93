"""What olm-gc stores: the ledger, the breaker and backups."""
