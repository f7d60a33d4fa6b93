"""Credentials, discovery and requests: the only importer of kubernetes-asyncio."""
