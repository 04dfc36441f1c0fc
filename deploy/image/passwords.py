"""Draws the passwords of the review site and Grafana into a folder, unless they are there."""

import os
import secrets
import sys
from pathlib import Path

FILES = {"review.toml": 'review_password = "{}"\n', "grafana": "{}\n"}

if __name__ == "__main__":
    # Grafana runs as another user of the same group.
    os.umask(0o027)
    for name, layout in FILES.items():
        file = Path(sys.argv[1], name)
        if not file.exists() or not file.stat().st_size:
            file.write_text(layout.format(secrets.token_urlsafe(18)))
