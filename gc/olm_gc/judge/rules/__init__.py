"""Who owns an object, and whether that owner is gone."""
