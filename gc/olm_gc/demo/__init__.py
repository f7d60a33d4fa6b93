"""A throw-away real control plane, for the demo and the tests."""
