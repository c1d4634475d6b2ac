"""When? The distribution of a value at any time."""

from typing import TYPE_CHECKING

from services.hypertime.model import Model
from services.hypertime.settings import Settings, check

from app.formats.columns import TIME, Column
from app.kind import Active, Demo, Kind, Logs
from app.schemas.hypertime import SeriesUpload

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VALUE = Column("a", "number", ("value", "state", "count", "y"))


def _draw(figure: "Figure", active: Active[Settings, Model], logs: Logs) -> None:
    from services.hypertime.plot import draw

    draw(figure, active.model, logs["observations"])


def _demo() -> Demo:
    from services.simulate.series import office_door

    return Demo({"observations": office_door(seed=0)}, {"timezone": "UTC"})


KIND: Kind[Settings, Model] = Kind(
    name="hypertime",
    about="When? Will the door be open, how many people will be here: p(a|t) by Warped Hypertime.",
    settings=Settings,
    columns=(TIME, VALUE),
    upload_schema=SeriesUpload,
    fit="services.hypertime.fit:fit",
    load="services.hypertime.model:load",
    draw=_draw,
    demo=_demo,
    check=check,
)
