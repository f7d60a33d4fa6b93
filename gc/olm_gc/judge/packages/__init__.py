"""Which packages are installed, and what each shipped."""
