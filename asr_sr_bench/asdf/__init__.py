"""Differential testing of recognisers: ASDF and CrossASR++."""
