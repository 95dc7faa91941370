"""One planner for each kind of study. It checks all that it can, keys the cells, and cuts the work into jobs."""
