"""Downloads published files into the cache, and keeps only those with the published hash."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from oddear.embed.cache import cached, sha256_of
from oddear.embed.settings import ModelSettings
from oddear.errors import ModelUnavailableError


@dataclass(frozen=True)
class Published:
    name: str
    """The file's name in the cache and on a mirror."""
    url: str
    size: int
    sha256: str

    def path(self, settings: ModelSettings) -> Path:
        return settings.cache_dir / "downloads" / self.name

    def matches(self, path: Path) -> bool:
        sized = path.is_file() and path.stat().st_size == self.size
        return sized and sha256_of(path) == self.sha256


def download(file: Published, settings: ModelSettings) -> Path:
    """The checked copy in the cache, fetched first if there is none."""
    path = file.path(settings)
    if path.exists() and not file.matches(path):
        raise ModelUnavailableError(
            f"{path} is not the published file (SHA-256 {file.sha256}); delete it and try again"
        )
    mirror = settings.model_mirror
    url = f"{mirror.rstrip('/')}/{quote(file.name)}" if mirror else file.url
    return cached(path, lambda partial: _fetch(file, url, partial))


def _fetch(file: Published, url: str, path: Path) -> None:
    import httpx
    from tqdm import tqdm

    def failure(cause: object) -> ModelUnavailableError:
        return ModelUnavailableError(f"cannot download {file.name}: {cause}")

    timeout = httpx.Timeout(30, connect=5)
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=timeout) as response:
            host = response.url.host  # A mirror's whole URL may hold a password.
            if not response.is_success:
                raise failure(f"{host} answered {response.status_code} {response.reason_phrase}")
            bar = tqdm(desc=file.name, total=file.size, unit="B", unit_scale=True, mininterval=1)
            with bar, path.open("wb") as out:
                for block in response.iter_bytes():
                    bar.update(out.write(block))
                    if out.tell() > file.size:
                        break
    except (httpx.HTTPError, httpx.InvalidURL, ImportError) as error:  # The last, for SOCKS.
        raise failure(str(error) or type(error).__name__) from error
    if not file.matches(path):
        raise failure(f"what {host} sent does not have the published SHA-256, {file.sha256}")
