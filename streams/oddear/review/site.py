"""The site's routes."""

import sqlite3
from collections.abc import Callable
from typing import Annotated

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from oddear.errors import OddearError
from oddear.review import atlas, quality
from oddear.review.advice import advise
from oddear.review.clips import UnknownClipError, clip_at, comparison_for, get_clip
from oddear.review.curate import curate, shown_refit, top_count
from oddear.review.devices import list_devices
from oddear.review.guard import Guard
from oddear.review.intake import delete_device
from oddear.review.labels import MOST_AT_ONCE, Verdict, export_csv, folded_with, set_label
from oddear.review.media import Media
from oddear.review.quality import LARGEST_K
from oddear.review.queue import Filters, list_queue
from oddear.review.render import environment
from oddear.review.settings import ReviewSettings
from oddear.review.source import GoneError, Source
from oddear.review.store import Db, Store, column, one
from oddear.separate.separator import Separator

_SUGGESTIONS = 200
_STATUSES = {UnknownClipError: 404, GoneError: 410}


class Labelling(BaseModel):
    verdicts: list[Verdict] = Field(min_length=1, max_length=MOST_AT_ONCE)
    incident: bool = False
    """Give the first verdict's label to the clips that are folded with it, too."""


class Deletion(BaseModel):
    device: str
    forget: bool = True
    """Have the judge forget the device, too."""


class Site:
    def __init__(
        self,
        store: Store,
        source: Source,
        settings: ReviewSettings,
        separator: Callable[[str], Separator],
    ) -> None:
        self._store, self._source, self._settings = store, source, settings
        self._media = Media(store, source, separator)
        self._templates = environment()

    def app(self) -> ASGIApp:
        app = FastAPI(openapi_url=None)
        for page in self.clip, self.player, self.quality, self.map, self.devices:
            app.get(f"/{page.__name__}")(page)
        app.get("/")(self.queue)
        app.get("/labels.csv")(self.export)
        app.post("/labels")(self.label)
        app.post("/devices/delete")(self.delete)
        app.include_router(self._media.routes)
        app.mount("/static", StaticFiles(packages=[(__package__, "static")]))
        for kind in OddearError, sqlite3.OperationalError, RequestValidationError, HTTPException:
            app.add_exception_handler(kind, self._explain)
        password = self._settings.review_password
        return Guard(app, password.get_secret_value() if password else None)

    def queue(self, request: Request, filters: Annotated[Filters, Query()]) -> Response:
        with self._store.read() as db:
            devices = column(db, "SELECT DISTINCT device FROM devices LIMIT ?", _SUGGESTIONS)
            return self._page(
                request,
                "queue",
                filters=filters,
                sections=list_queue(db, filters),
                suggestions={"devices": devices, "groups": _groups(db)},
                top_share=self._settings.top_share,
            )

    def clip(self, request: Request, id: str) -> Response:
        with self._store.read() as db:
            clip = get_clip(db, id)
            # The queue's choice stands, since that is the clip whose audio was kept.
            kept = (
                "SELECT events.n FROM queue JOIN events ON events.n = comparison WHERE queue.n = ?"
            )
            other = one(db, kept, clip.n) or comparison_for(db, clip.n)
            return self._page(request, "clip", clip=clip, comparison=other and clip_at(db, other))

    def player(self, request: Request, id: str) -> Response:
        with self._store.read() as db:
            return self._page(request, "player", clip=get_clip(db, id))

    def quality(
        self,
        request: Request,
        k: Annotated[int | None, Query(ge=1, le=LARGEST_K)] = None,
        rate: Annotated[float | None, Query(gt=0, le=0.25)] = None,
    ) -> Response:
        with self._store.read() as db:
            measured = quality.measure(db, k or top_count(db, self._settings.top_share))
            return self._page(
                request,
                "quality",
                quality=measured,
                advice=advise(db, measured.labels),
                preview=rate and quality.at_rate(db, measured.labels, rate),
                changed=rate and quality.changed_at(db, rate),
            )

    def map(
        self,
        request: Request,
        group: str = "",
        refit: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
    ) -> Response:
        with self._store.read() as db:
            groups = _groups(db)
            group = group or next(iter(groups), "")
            refit = (shown_refit(db, group) or 0) if refit is None else refit
            return self._page(
                request,
                "map",
                groups=groups,
                group=group,
                refits=atlas.recent_refits(db, group),
                refit=refit,
                points=atlas.points_of(db, group, refit),
                clusters=atlas.clusters_of(db, group, refit, self._source.clusters(group)),
            )

    def devices(
        self, request: Request, q: str = "", page: Annotated[int, Query(ge=1, le=10**6)] = 1
    ) -> Response:
        with self._store.read() as db:
            return self._page(request, "devices", devices=list_devices(db, q, page), q=q, page=page)

    def export(self) -> Response:
        headers = {"Content-Disposition": 'attachment; filename="labels.csv"'}
        with self._store.read() as db:
            return Response(export_csv(db), media_type="text/csv", headers=headers)

    def label(self, labelling: Labelling) -> list[Verdict]:
        """Answers with the verdicts that would undo these."""
        verdicts, first = labelling.verdicts, labelling.verdicts[0]
        with self._store.write() as db:
            if labelling.incident:
                verdicts += [Verdict(id=id, label=first.label) for id in folded_with(db, first.id)]
            return [set_label(db, verdict, tell_judge=self._source.live) for verdict in verdicts]

    def delete(self, deletion: Deletion) -> Deletion:
        tell_judge = self._source.live and deletion.forget
        delete_device(self._store, deletion.device, tell_judge=tell_judge)
        self._media.clear()
        curate(self._store, self._settings)
        return deletion

    def _page(self, request: Request, name: str, /, **values: object) -> Response:
        template = self._templates.get_template(f"{name}.html")
        return HTMLResponse(template.render(request=request, source=self._source, **values))

    def _explain(self, request: Request, error: Exception) -> Response:
        problem, status = str(error), _STATUSES.get(type(error), 503)
        if isinstance(error, RequestValidationError):
            first = error.errors()[0]
            problem, status = f"{first['loc'][-1]}: {first['msg']}", 422
        elif isinstance(error, HTTPException):
            problem, status = error.detail, error.status_code
        if "text/html" not in request.headers.get("accept", ""):
            return PlainTextResponse(problem, status)
        return HTMLResponse(self._page(request, "problem", problem=problem).body, status)


def _groups(db: Db) -> list[str]:
    """Busiest first."""
    query = "SELECT grp FROM devices GROUP BY grp ORDER BY sum(events) DESC LIMIT ?"
    return column(db, query, _SUGGESTIONS)
