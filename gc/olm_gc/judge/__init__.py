"""Rules and guards as pure functions: no I/O and no clock."""
