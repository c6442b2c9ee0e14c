"""The checks of an audit. A new one is a file here, and a line in `report.CHECKS`."""
