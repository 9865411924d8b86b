"""The monitoring network: its dataset, time, units, splits and simulator."""
