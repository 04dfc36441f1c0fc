"""oddear tells you which audio is wrong, when and why."""
