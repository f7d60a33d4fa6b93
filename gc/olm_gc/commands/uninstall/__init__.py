"""`uninstall`: remove an installed operator in the order that leaves the least."""
