"""Which package an object belongs to, or was made by."""
