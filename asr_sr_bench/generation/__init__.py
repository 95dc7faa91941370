"""Generated tests for recognisers: GATAS and its baselines."""
