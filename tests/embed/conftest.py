import functools
import hashlib
import http.server
import threading

import pytest

from oddear.embed.download import Published


class Mirror(http.server.ThreadingHTTPServer):
    """Serves `folder` on loopback; with `cut_after`, it hangs up after that many bytes."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), functools.partial(Handler, directory=folder))
        self.folder, self.requests, self.cut_after = folder, [], None
        self.url = f"http://127.0.0.1:{self.server_port}"

    def publish(self, name):
        content = (self.folder / name).read_bytes()
        digest = hashlib.sha256(content).hexdigest()
        return Published(name, f"{self.url}/{name}", len(content), digest)


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.requests.append(self.path)

    def log_error(self, *_):
        pass

    def copyfile(self, source, destination):
        destination.write(source.read(self.server.cut_after))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Mirror(tmp_path_factory.mktemp("mirror")) as mirror:
        threading.Thread(target=mirror.serve_forever, args=[0.01], daemon=True).start()
        yield mirror
        mirror.shutdown()


@pytest.fixture
def mirror(server):
    server.requests.clear()
    server.cut_after = None
    return server
