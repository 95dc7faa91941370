"""The store of records, and the tables and pages drawn from it."""
