import pytest
from playwright.sync_api import expect
from starlette.responses import HTMLResponse

from benchmarks.processes import wait_for
from benchmarks.review import made_up_event, serving

MARKUP = """<img src=x onerror="alert(1)">"'></title></svg><script>alert(2)</script>&amp;{{7*7}}"""
PLAYING = "[...document.querySelectorAll('audio')].filter(a => !a.paused && a.currentTime > 0)"

expect.set_options(timeout=30_000)


def wait_until_playing(page, event):
    """That clip, and no other."""
    sources = f"{PLAYING}.map(a => new URL(a.src).searchParams.get('id'))"
    wait_for(lambda: page.evaluate(sources) == [event.id], "the clip to play", 30)


def current(page):
    return page.locator(".clip.current")


def test_a_hundred_clips_are_reviewed_without_the_mouse(review, page):
    events = [made_up_event(n, 200 - n) for n in range(100)]
    site = review(events)
    page.goto(site.url)
    for first in 0, 50:
        expect(current(page)).to_have_attribute("data-id", events[first].id)
        page.keyboard.type("".join("123"[n % 3] for n in range(first, first + 50)))
    expect(page.get_by_text("All reviewed")).to_be_visible()
    names = ["normal", "rare", "anomaly"]
    assert site.labels() == {event.id: (names[n % 3], "") for n, event in enumerate(events)}

    page.keyboard.press("u")
    expect(current(page)).to_have_attribute("data-id", events[-1].id)
    assert len(site.labels()) == 99


def test_keys_play_move_note_and_undo(review, page):
    events = [made_up_event(0), made_up_event(1, 9), made_up_event(2, 8), made_up_event(3, 7)]
    site = review(events)
    page.goto(site.url)
    page.keyboard.press("Space")
    wait_until_playing(page, events[1])
    page.keyboard.type("jjk")
    wait_until_playing(page, events[2])

    page.keyboard.type("n123 ju\n2")
    expect(current(page)).to_have_attribute("data-id", events[3].id)
    page.keyboard.type("k3")
    wait_for(lambda: site.labels() == {events[2].id: ("anomaly", "123 ju")}, "the second label")
    page.keyboard.press("u")
    expect(current(page)).to_have_attribute("data-label", "rare")
    page.keyboard.press("u")
    expect(current(page)).to_have_attribute("data-label", "")
    assert not site.labels()

    page.keyboard.press("Enter")
    expect(page.locator(".whole.current")).to_have_attribute("data-id", events[2].id)
    page.keyboard.press("c")
    wait_until_playing(page, events[0])
    page.keyboard.press("Escape")
    expect(page.locator(".row.current")).to_have_attribute("data-id", events[2].id)


def test_a_clips_marks_share_one_time_axis_and_a_click_seeks(review, page):
    site = review([event := made_up_event(0, 9, faults=["clicks"])])
    page.goto(f"{site.url}/clip?id={event.id}")
    picture = page.locator(".whole .picture")
    box = picture.bounding_box()

    def seconds(selector):
        mark = page.locator(selector).bounding_box()
        return [5 * (mark["x"] + at - box["x"]) / box["width"] for at in (0, mark["width"])]

    assert seconds(".whole .picture .oddest") == pytest.approx([1, 3], abs=0.03)
    assert seconds(".lane rect") == pytest.approx([2, 3], abs=0.03)
    assert seconds(".score-line circle:nth-of-type(2)") == pytest.approx([2, 2], abs=0.03)
    expect(picture.locator("img")).to_have_js_property("naturalWidth", 1200)
    picture.click(position={"x": 0.6 * box["width"], "y": 9})
    first = "(({played}) => played.length && played.start(0))(document.querySelector('audio'))"
    assert wait_for(lambda: page.evaluate(first), "a seek", 60) == pytest.approx(3, abs=0.1)


def test_markup_stays_text_and_every_page_fits_a_phone(review, page):
    fields = {"device": MARKUP, "group": MARKUP, "clip": MARKUP, "reasons": [MARKUP], "id": MARKUP}
    event = made_up_event(0, 9, tags=[{"name": MARKUP, "probability": 1}], **fields)
    site = review([event, made_up_event(1, 8, group=MARKUP)])
    hosts = set()
    page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(site.url)
    page.locator(".note").first.fill(MARKUP)
    page.get_by_role("button", name="Rare but fine").first.click()
    expect(page.locator("#toast")).to_contain_text("Rare but fine")
    assert site.labels() == {MARKUP: ("rare", MARKUP)}

    def check():
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert not page.locator("img[src=x], main script").count()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

    page.get_by_role("link", name="Labelled").click()
    check()
    page.locator(".open").click()
    expect(page.locator(".whole .note")).to_have_value(MARKUP)
    check()
    for path in "/quality", "/map", "/devices":
        page.goto(site.url + path)
        check()
    page.get_by_role("button", name="Delete data").last.click()
    expect(page.locator("dialog h2")).to_have_text(f"Delete the data of {MARKUP}?")
    page.get_by_role("button", name="Delete", exact=True).click()
    expect(page.get_by_role("row")).to_have_count(2)
    assert hosts == {site.url.split("/")[2]}


def test_a_click_on_the_map_plays_the_clip_and_colours_can_change(review, page):
    events = [made_up_event(n, n) for n in range(5)]
    page.goto(review(events).url + "/map")
    points = page.locator(".map circle")

    def colours():
        return set(points.evaluate_all("all => all.map(point => getComputedStyle(point).fill)"))

    assert len(colours()) == 1
    page.get_by_role("button", name="By score").click()
    assert len(colours()) > 3
    points.last.click()
    wait_until_playing(page, events[-1])


def test_missing_audio_and_an_unsaved_label_are_said(review, page):
    site = review([made_up_event(0, 9, file="lost.wav"), made_up_event(1, 8)])
    page.goto(site.url)
    expect(page.locator(".gone")).to_contain_text("lost.wav is missing")
    site.close()
    page.keyboard.press("1")
    expect(page.locator("#toast")).to_contain_text("Not saved")
    expect(current(page)).to_have_attribute("data-id", made_up_event(0).id)
    expect(current(page)).to_have_attribute("data-label", "")


def test_another_site_in_the_same_browser_gets_no_audio_and_posts_no_label(review, page):
    site = review([event := made_up_event(0, 9)])
    attempts = """async ([site, id]) => {
        const loads = (element, path) => new Promise((done) => {
            element.onload = element.onloadedmetadata = () => done(true);
            element.onerror = () => done(false);
            element.src = `${site}/${path}?id=${id}`;
        });
        const body = JSON.stringify({ verdicts: [{ id, label: "normal" }] });
        const headers = { "Content-Type": "application/json" };
        for (const mode of ["no-cors", "cors"]) {
            await fetch(`${site}/labels`, { method: "POST", mode, headers, body }).catch(() => {});
        }
        return [
            await loads(new Audio(), "audio"),
            await loads(new Image(), "spectrogram"),
            await fetch(`${site}/audio?id=${id}`).then((response) => response.ok, () => false),
        ];
    }"""
    with serving(HTMLResponse("<p>Another site</p>")) as other:
        for origin in other, other.replace("127.0.0.1", "localhost"):
            page.goto(origin)
            assert page.evaluate(attempts, [site.url, event.id]) == [False] * 3
    assert not site.labels()
    page.goto(site.url)
    assert page.evaluate(attempts, [site.url, event.id]) == [True] * 3
    assert site.labels()
