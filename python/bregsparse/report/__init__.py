"""A fitted model for people to read: tables, notes, the summary and the HTML page."""
