"""Estimates device time: a discrete-event pass over the log of a launch. docs/profiling.md describes the model."""
