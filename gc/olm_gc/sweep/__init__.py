"""One pass over a cluster: gather, judge, back up, delete, restore."""
