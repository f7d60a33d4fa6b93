"""Files as a cluster: dumps, archives and snapshots."""
