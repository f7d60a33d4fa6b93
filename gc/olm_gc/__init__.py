"""A garbage collector for what Kubernetes operators leave behind."""

__version__ = "0.1.0"
