"""report.html, its figures and its tables."""
