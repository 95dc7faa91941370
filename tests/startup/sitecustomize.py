"""Python runs this first in each process that the tests start, since conftest.py puts this folder on PYTHONPATH."""

import gc

# PyTorch's imports make a million objects that last. By default, searching them for garbage takes a third of the time.
gc.set_threshold(20_000)
