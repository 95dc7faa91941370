"""The store of records, and all that is concluded from it: estimates, comparisons, findings and the gate."""
