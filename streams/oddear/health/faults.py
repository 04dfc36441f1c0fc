"""The names of the faults, as events and alerts carry them."""

HEAD_FAULTS = ("clipped", "dropout", "dc_offset", "hum", "bandwidth_loss", "hiss", "clicks")
FAULTS = (*HEAD_FAULTS, "silence", "dead_channel", "corrupt")
