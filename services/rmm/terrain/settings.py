"""What a user can tell a terrain model that the cloud cannot."""

from typing import Literal

from pydantic import Field

from services.rmm.settings import MapSettings


class Settings(MapSettings):
    surface: Literal["auto", "ground", "all"] = Field(
        "auto",
        description="`ground` takes away buildings, trees and overhangs first; `auto` does so where the cloud "
        "shows any; `all` keeps them.",
    )
    max_gap: float | None = Field(
        None,
        gt=0,
        le=1e8,
        description="Metres from data beyond which the answer is null. Default: ten point spacings.",
    )
    clearance: float = Field(
        0.5,
        ge=0.05,
        le=100,
        description="Metres of headroom that the robot needs. In a dense cloud, whatever hangs higher than "
        "this over seen ground is left out, and whatever hangs lower is part of the terrain.",
    )
