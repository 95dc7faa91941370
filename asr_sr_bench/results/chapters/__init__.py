"""A run's tables and charts as plain data, for the views to lay out. Each chapter answers one question."""
