"""The long-running collector."""
