"""Taking the steps of a purge or a plan that only a flag or an approval asks for."""
