"""The one way in which olm-gc deletes: read live, judge again, back up, and send preconditions."""
