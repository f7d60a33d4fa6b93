"""A live cluster, a watch cache and a dump, behind one reading interface."""
