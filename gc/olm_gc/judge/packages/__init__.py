"""Which packages are installed, what each shipped, and whose an object is."""
