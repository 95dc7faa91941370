"""From options to results: typed specs, test sets, plans, jobs, and the one runner."""
