import socket
import stat

import pytest

from benchmarks.review import made_up_event
from oddear.review.guard import GUESSES_PER_MINUTE, LARGEST_BODY_BYTES, is_loopback
from oddear.review.intake import add_events
from oddear.review.settings import ReviewSettings

EVENT = made_up_event(0, 5)
AUDIO = f"/audio?id={EVENT.id}"
LABEL = {"verdicts": [{"id": EVENT.id, "label": "normal"}]}


def test_only_loopback_is_served_without_a_password(oddear, tmp_path):
    assert is_loopback(ReviewSettings().host)
    assert all(map(is_loopback, ["localhost", "127.0.0.2", "::1"]))
    assert not any(map(is_loopback, ["0.0.0.0", "::", "", "0", "localhost.example"]))
    (events := tmp_path / "events.jsonl").touch()
    done = oddear(
        "review", events, "--host", "0.0.0.0", "--data-dir", tmp_path, status=1, timeout=60
    )
    assert "ODDEAR_REVIEW_PASSWORD" in done.stderr


def test_a_taken_port_is_named(oddear, tmp_path):
    (events := tmp_path / "events.jsonl").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = oddear("review", events, "--port", port, "--data-dir", tmp_path, status=1)
    assert f"port {port}" in done.stderr


def test_a_password_guards_everything_but_the_health_check(review):
    site = review([EVENT], review_password="sésame: open")
    for path in "/", AUDIO, "/labels.csv", "/static/page.css":
        assert site.http.get(path).status_code == 401
        assert site.http.get(path, auth=("anyone", "sésame: open")).status_code == 200
    assert site.http.post("/labels", json=LABEL, auth=("", "")).status_code == 401
    assert site.http.get("/", headers={"Authorization": "Basic ???a"}).status_code == 401
    assert site.http.get("/healthz").text == "ok"
    assert not site.labels()


def test_wrong_passwords_are_limited(review):
    site = review([EVENT], review_password="right")
    statuses = [site.http.get("/", auth=("", "x")).status_code for _ in range(GUESSES_PER_MINUTE)]
    assert set(statuses) == {401}
    assert site.http.get("/", auth=("", "right")).status_code == 429


def test_another_name_for_loopback_is_refused(review):
    site = review([EVENT])
    for host in "other.example", "127.0.0.1.example:80", "[":
        assert site.http.get(AUDIO, headers={"Host": host}).status_code == 403
    for host in "localhost:9000", "[::1]:9000", "LOCALHOST":
        assert site.http.get(AUDIO, headers={"Host": host}).status_code == 200


def test_requests_from_other_sites_are_refused_but_links_are_followed(review):
    site = review([EVENT])
    for headers in [
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "audio"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"},
    ]:
        assert site.http.get(AUDIO, headers=headers).status_code == 403
        assert site.http.post("/labels", json=LABEL, headers=headers).status_code == 403
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert site.http.get("/", headers=link).status_code == 200
    assert site.http.post("/labels", json=LABEL, headers=link).status_code == 403
    assert site.http.post("/labels", data={"verdicts": "[]"}).status_code == 415
    assert not site.labels()
    assert site.http.get(AUDIO).headers["Cross-Origin-Resource-Policy"] == "same-origin"


def test_a_bad_label_is_refused_whole(review):
    site = review([EVENT])
    good = LABEL["verdicts"][0]
    for bad, status in [({"id": "x"}, 404), ({"label": "x"}, 422), ({"note": "x" * 2001}, 422)]:
        response = site.http.post("/labels", json={"verdicts": [good, good | bad]})
        assert response.status_code == status
    assert site.http.post("/labels", json="x" * LARGEST_BODY_BYTES).status_code == 413
    assert not site.labels()


def test_only_the_owner_can_read_the_data(review, tmp_path):
    review([EVENT]).label([EVENT], "rare")
    paths = [tmp_path / "data", *(tmp_path / "data").iterdir()]
    assert len(paths) == 5
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths)


@pytest.mark.parametrize("restart", [False, True])
def test_a_deleted_device_leaves_no_trace_and_does_not_come_back(review, tmp_path, restart):
    private = [made_up_event(n, 5, device="grandma", group=f"g{n % 2}") for n in range(1, 300)]
    site = review([EVENT, *private])
    site.label([EVENT], "rare")
    site.label(private[:1], "rare", "her voice")
    assert site.http.get("/audio", params={"id": private[0].id}).status_code == 200

    assert site.http.post("/devices/delete", json={"device": "grandma"}).status_code == 200

    stored = b"".join(path.read_bytes() for path in (tmp_path / "data").iterdir())
    assert (b"bowl-1" in stored, b"grandma" in stored, b"her voice" in stored) == (
        True,
        False,
        False,
    )
    if restart:
        site.close()
        site = review([EVENT, *private])
    with site.store.write() as db:
        assert add_events(db, private) == 0
    assert site.http.get("/audio", params={"id": private[0].id}).status_code == 404
    assert "grandma" not in site.text("/devices") + site.text(show="all") + site.text("/labels.csv")
    assert list(site.labels()) == [EVENT.id]
