"""The routes. They are public: docs/page.md lists them."""

import asyncio
import json
import mimetypes
import queue
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response, StreamingResponse
from fastapi.staticfiles import StaticFiles

from mxjit.data import parse_options
from mxjit.data.content import ExpansionError
from mxjit.fitting.options import FitOptions
from mxjit.inference.questions import Questions
from mxjit.ir.errors import Error
from mxjit.outputs import export, storage
from mxjit.web import inspection, results, uploads
from mxjit.web.dry_runs import dry_run, runnable
from mxjit.web.examples import CREDITS, EXAMPLES, example_file
from mxjit.web.guard import Guard, body_of
from mxjit.web.jobs import Job, warm_up
from mxjit.web.leftovers import without_leftovers
from mxjit.web.limits import Limits, Refusal
from mxjit.web.orders import DEFAULT_TEXTS, PAGE_FLAGS, Order, entry, order_of
from mxjit.web.readings import reading_of
from mxjit.web.replies import Json, described, encoded, explained
from mxjit.web.runs import Run, Runs
from mxjit.web.uploads import Uploads

STATIC = Path(__file__).with_name("static")
POLL_SECONDS = 0.05
# matplotlib styles its SVG inline.
PLOT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox"


@dataclass(frozen=True)
class Workspace:
    """All that one server holds."""

    limits: Limits
    uploads: Uploads
    runs: Runs
    # Timings that overlapped would measure each other.
    timing: threading.Lock = field(default_factory=threading.Lock)


def create_app(token: str | None = None, limits: Limits | None = None) -> FastAPI:
    limits = limits or Limits()
    app = FastAPI(openapi_url=None, lifespan=_lifespan, redirect_slashes=False)
    app.state.workspace = Workspace(limits, Uploads(limits), Runs(limits))
    app.include_router(routes)
    mimetypes.add_type("text/javascript", ".js")  # Windows may say otherwise, and browsers then refuse modules
    app.mount("/static", StaticFiles(directory=STATIC))
    for kind in (Error, MemoryError, RequestValidationError, Exception):
        app.add_exception_handler(kind, _failure)
    app.add_middleware(Guard, token=token)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    runs = app.state.workspace.runs
    threading.Thread(target=warm_up, daemon=True).start()
    yield
    for run in runs.all():
        runs.remove(run)


def _reply(value: object, status: int = 200) -> Response:
    return Response(encoded(value), status, media_type="application/json")


def _failure(request: Request, fault: Exception) -> Response:
    if isinstance(fault, RequestValidationError):
        fault = Refusal(422, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in fault.errors()))
    if isinstance(fault, ExpansionError):
        fault = Refusal(413, fault.message, help=fault.help)
    status = fault.status if isinstance(fault, Refusal) else 400 if isinstance(fault, Error) else 500
    return _reply({"error": described(explained(fault))}, status)


async def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


Here = Annotated[Workspace, Depends(_workspace)]


async def _body(request: Request, here: Here) -> Json:
    try:
        body = json.loads(await body_of(request, "the request", here.limits.request_bytes))
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise Refusal(422, "the request must be a JSON object")
    return body


Body = Annotated[Json, Depends(_body)]


def _order(body: Body, here: Here) -> Order:
    return without_leftovers(order_of(body, here.uploads, here.limits), entry(body, "optional", list, []))


async def _run(run: int, here: Here) -> Run:
    return here.runs[run]


Ordered = Annotated[Order, Depends(_order)]
Named = Annotated[Run, Depends(_run)]
Texts = Annotated[list[str], Query(default_factory=list)]

routes = APIRouter()


@routes.get("/")
def page() -> Response:
    return FileResponse(STATIC / "index.html")


@routes.get("/examples/{name}")
def example(name: str) -> Response:
    if name not in CREDITS:
        raise Refusal(404, "there is no such example", help=f"there are {', '.join(CREDITS)}")
    return _download(example_file(name), name, "text/csv")


@routes.get("/api/setup")
def setup(here: Here) -> Response:
    flags = [
        {"name": name, "flag": each.flags[0], "metavar": each.kind.metavar, "repeats": each.kind.repeats}
        | {"help": each.description, "default": DEFAULT_TEXTS.get(name)}
        for name, each in PAGE_FLAGS.items()
    ]
    examples = [asdict(each) | {"credit": CREDITS[each.file]} for each in EXAMPLES]
    return _reply({"options": flags, "examples": examples, "limits": asdict(here.limits)})


@routes.post("/api/files")
async def upload(request: Request, here: Here, name: str = "") -> Response:
    content = await body_of(request, "the file", here.limits.upload_bytes)
    kept = await run_in_threadpool(here.uploads.add, name, content)
    return _reply({"id": kept.id, "name": kept.name}, 201)


@routes.get("/api/files/{file}")
def preview(file: str, here: Here, read: Texts) -> Response:
    return _reply(uploads.preview(here.uploads[file].parsed(parse_options(read))))


@routes.post("/api/reading")
def reading(order: Ordered, here: Here) -> Response:
    return _reply(reading_of(order, here.limits))


@routes.post("/api/stages")
def stages(order: Ordered, body: Body) -> Response:
    shown = entry(body, "show", list, [])
    training, stabilize = entry(body, "training", bool, False), entry(body, "stabilize", bool, True)
    return _reply(inspection.stages_of(order, shown, training=training, stabilize=stabilize))


@routes.post("/api/timings")
def timings(order: Ordered, body: Body, here: Here) -> Response:
    """Lines of JSON as times become known. Hanging up ends the work."""
    program, options = runnable(dry_run(order), here.limits), FitOptions.of(**order.options())
    if options.batch_size > here.limits.timed_batch:
        raise Refusal(413, f"the page times batches of up to {here.limits.timed_batch:,} rows")
    arguments = program, options, entry(body, "training", bool, True), entry(body, "stabilize", bool, True)
    return StreamingResponse(_timed(here.timing, arguments), media_type="application/x-ndjson")


async def _timed(turn: threading.Lock, arguments: tuple[object, ...]) -> AsyncIterator[bytes]:
    if not turn.acquire(blocking=False):
        yield encoded({"error": described(Error("another timing is under way", help="wait for it to end"))}) + b"\n"
        return
    messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
    job = None
    try:
        job = await run_in_threadpool(Job, lambda *said: messages.put(said), inspection.time_in_worker, *arguments)
        while True:
            while messages.empty():
                await asyncio.sleep(POLL_SECONDS)
            kind, value = messages.get()
            if kind == "end":
                return
            yield encoded({kind: value}) + b"\n"
    finally:
        turn.release()
        if job:
            job.kill()


@routes.get("/api/runs")
def list_runs(here: Here) -> Response:
    return _reply({"runs": [run.outline() for run in here.runs.all()]})


@routes.post("/api/runs")
def start_run(order: Ordered, here: Here) -> Response:
    dry = dry_run(order)
    if dry.error:
        raise dry.error
    runnable(dry, here.limits)
    return _reply(here.runs.start(order).details(), 201)


@routes.get("/api/runs/{run}")
def show_run(named: Named) -> Response:
    return _reply(named.details())


@routes.delete("/api/runs/{run}")
def remove_run(named: Named, here: Here) -> Response:
    here.runs.remove(named)
    return Response(status_code=204)


@routes.post("/api/runs/{run}/stop")
def stop_run(named: Named) -> Response:
    named.stop()
    return _reply(named.details())


@routes.get("/api/runs/{run}/model.mxjit")
def model(named: Named) -> Response:
    return _download(storage.to_bytes(named.fitted()), "model.mxjit", "application/octet-stream")


@routes.get("/api/runs/{run}/model.py")
def script(named: Named) -> Response:
    return _download(export.to_bytes(named.fitted(), ".py"), "model.py", "text/x-python")


@routes.get("/api/runs/{run}/plot.svg")
def plot(named: Named) -> Response:
    if named.plot is None:
        raise Refusal(409, f"run {named.id} has no plot")
    return Response(named.plot, media_type="image/svg+xml", headers={"Content-Security-Policy": PLOT_POLICY})


@routes.get("/api/runs/{run}/predictions")
def prediction_preview(named: Named, data: str, here: Here, read: Texts) -> Response:
    return _reply(results.prediction_preview(named.fitted(), here.uploads.in_passing(data), parse_options(read)))


@routes.get("/api/runs/{run}/predictions.csv")
def predictions(named: Named, data: str, here: Here, read: Texts, residuals: bool = False) -> Response:
    content = results.prediction_file(named.fitted(), here.uploads.in_passing(data), parse_options(read), residuals)
    return _download(content, "predictions.csv", "text/csv")


@routes.get("/api/runs/{run}/answers")
def answers(
    named: Named,
    here: Here,
    derive: Texts,
    invert: Annotated[list[float], Query(default_factory=list)],
    given: Texts,
    read: Texts,
    measured: bool = False,
    against: int | None = None,
    covariance: bool = False,
    level: float = 0.95,
    steps: int | None = None,
    data: str = "",
) -> Response:
    if sum(map(len, derive)) > here.limits.formula_length:
        raise Refusal(
            413, f"the formulas are longer than the page's limit of {here.limits.formula_length:,} characters"
        )
    simpler = None if against is None else here.runs[against].fitted()
    asked = Questions(derive, invert, given, measured, simpler, covariance, level)
    forecast = None if steps is None else (here.uploads.in_passing(data), parse_options(read), steps)
    return _reply(results.answer_grids(named.fitted(), asked, forecast))


@routes.get("/api/runs/{run}/forecast.csv")
def forecast(named: Named, data: str, steps: int, here: Here, read: Texts, level: float = 0.95) -> Response:
    content = results.forecast_file(named.fitted(), here.uploads.in_passing(data), parse_options(read), steps, level)
    return _download(content, "forecast.csv", "text/csv")


def _download(content: bytes, name: str, media_type: str) -> Response:
    return Response(content, media_type=media_type, headers={"Content-Disposition": f'attachment; filename="{name}"'})
