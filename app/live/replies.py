"""The service's answers in the words of the HTTP contract: by column for tracks, by person for a frame."""

from typing import Any

import numpy as np

from app.kind import Active
from services.arrays import Arrays
from services.face import Json
from services.pedestrians.frames import Frame
from services.pedestrians.intent import STATES
from services.pedestrians.live import Outcome
from services.pedestrians.model import Model
from services.pedestrians.settings import Settings

PLAIN = "heading", "speed", "axis", "p_stopped"
BY_ENTRANCE = "p_entering", "p_leaving"

# A tenth of a millimetre. More digits would double the reply.
DECIMALS = 4


def answer_columns(answers: Arrays, settings: Settings) -> Json:
    columns: Json = {name: answers[name].round(DECIMALS) for name in PLAIN}
    for name in BY_ENTRANCE:
        columns[name] = {
            e.name: answers[name][:, k].round(DECIMALS) for k, e in enumerate(settings.entrances)
        }
    states = [STATES[number] for number in answers["state"].tolist()]
    future = answers["future"].round(DECIMALS)
    is_unknown = np.isnan(future[:, 0, 0]).tolist()
    return columns | {
        "linear": answers["linear"].tolist(),
        "future": [None if unknown else row for row, unknown in zip(future, is_unknown, strict=True)],
        "state": states,
        "action": [settings.actions.get(state) for state in states],
    }


def frame_reply(active: Active[Settings, Model], camera: str, frame: Frame, outcome: Outcome) -> Json:
    settings = active.settings
    columns = answer_columns(outcome.answers, settings)
    unjudged = _row(columns, None) | {"state": "unknown", "action": settings.actions.get("unknown")}
    rows = {person: row for row, person in enumerate(outcome.judged)}
    boxes, places = outcome.boxes.round(2).tolist(), frame.places.tolist()
    people = [
        {"id": id, "box": None if np.isnan(box[0]) else box, "x": place.real, "y": place.imag}
        | (_row(columns, rows[i]) if i in rows else unjudged)
        for i, (id, box, place) in enumerate(zip(outcome.ids, boxes, places, strict=True))
    ]
    crossings = [
        {"id": event.id, "entrance": event.entrance, "t": event.t, "direction": event.direction}
        for event in outcome.events
        if event.type == "crossing"
    ]
    return {
        "version": active.version,
        "t": frame.t,
        "camera": camera,
        "people": people,
        "crossings": crossings,
    }


def _row(columns: Any, row: int | None) -> Any:
    """One row of nested columns; nulls in the same shape for None."""
    if isinstance(columns, dict):
        return {name: _row(column, row) for name, column in columns.items()}
    return None if row is None else columns[row]
