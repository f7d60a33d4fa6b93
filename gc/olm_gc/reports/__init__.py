"""What people and programs read: the saved form of a report, and one renderer for each format."""
