"""Installed operators on a real API server: a real controller, and a stand-in for OLM."""
