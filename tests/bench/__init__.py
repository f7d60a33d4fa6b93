"""`make bench`: olm-gc against what an admin would write, as ratios within one run."""
