"""`python -m tests.simulated SCRIPT ARGUMENTS` runs a script with the device, and fails on any error of the device."""

import runpy
import sys

from tests.simulated.backend import install
from tests.simulated.process import watched

install()
del sys.argv[0]
watched(runpy.run_path, sys.argv[0], run_name="__main__")
