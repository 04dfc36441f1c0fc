"""The fault head and the hard filters."""
