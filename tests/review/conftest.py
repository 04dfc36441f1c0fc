import shutil
from contextlib import ExitStack, closing
from dataclasses import dataclass

import httpx
import numpy as np
import pytest
import soundfile

from benchmarks.review import serving
from oddear.demo import sounds
from oddear.review.scan import Scan
from oddear.review.settings import ReviewSettings
from oddear.review.site import Site
from oddear.review.store import Store


@dataclass
class Review:
    url: str
    http: httpx.Client
    store: Store
    close: object

    def text(self, path="/", **query):
        response = self.http.get(path, params=query or None)
        assert response.status_code == 200, response.text
        return response.text.replace("\N{NO-BREAK SPACE}", " ")

    def label(self, events, label, note="", **options):
        verdicts = [{"id": event.id, "label": label, "note": note} for event in events]
        response = self.http.post("/labels", json={"verdicts": verdicts, **options})
        assert response.status_code == 200, response.text
        return response.json()

    def labels(self):
        with self.store.read() as db:
            return {
                row["id"]: (row["label"], row["note"]) for row in db.execute("SELECT * FROM labels")
            }

    def rows(self, section, **query):
        """The ids in one section of the served queue."""
        html = self.text("/", **query).partition(f'<section id="{section}"')[2]
        rows = html.partition("</section>")[0].split('data-id="')[1:]
        return [row.partition('"')[0] for row in rows]


@pytest.fixture
def open_site(tmp_path):
    """Serves the source that `make(store, settings)` gives, on the test's one data folder."""
    with ExitStack() as sites:

        def start(make, separator=None, **options):
            stack = sites.enter_context(ExitStack())
            settings = ReviewSettings(data_dir=tmp_path / "data", **options)
            store = stack.enter_context(closing(Store(settings.data_dir / "review.sqlite")))
            source = make(store, settings)
            if source.live:
                stack.callback(source.close)
            url = stack.enter_context(serving(Site(store, source, settings, separator).app()))
            http = httpx.Client(base_url=url, trust_env=False, timeout=60, verify=False)
            return Review(url, stack.enter_context(http), store, stack.close)

        yield start


@pytest.fixture
def review(tmp_path, open_site):
    """Serves these events as a scan's output. Those that name no file get `meal.wav`."""
    rng = np.random.default_rng(0)
    soundfile.write(tmp_path / "meal.wav", sounds.eating(sounds.Bowl.draw(rng), rng), sounds.RATE)

    def start(events, **options):
        lines = [
            e.model_copy(update={"file": e.file or "meal.wav"}).model_dump_json() for e in events
        ]
        (path := tmp_path / "events.jsonl").write_text("\n".join(lines))
        return open_site(lambda store, settings: Scan(path, store, settings), **options)

    return start


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, opens a dialog, or breaks the content security policy."""
    problems = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.accept()))
        page.on("console", lambda m: "Security Policy" in m.text and problems.append(m.text))
        yield page
    assert not problems
