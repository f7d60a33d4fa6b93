"""The backup format, its two stores, the history of deletions, and restore."""
