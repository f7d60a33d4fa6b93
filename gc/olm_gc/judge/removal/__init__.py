"""What `uninstall` and `preview` decide about removing an installed operator."""
