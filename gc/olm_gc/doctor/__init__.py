"""Diagnosis of OLM and of olm-gc's own rights."""
