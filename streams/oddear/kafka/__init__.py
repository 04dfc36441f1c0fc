"""The Faust app, its commits and snapshots, and the clients."""
