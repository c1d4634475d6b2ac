"""The constants of the method that differ between flat maps and solid ones."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Design:
    """Lengths are in cells unless they say otherwise.

    Attributes:
        resolution: The default size of a cell, in metres.
        pairs, reach: Each patch's frequencies, and the highest of them in radians per block.
        pass_weight: Hits that one pass outweighs. It is small as beams graze and slip past what they miss.
        margin: How far before its hit a beam stops counting as a pass, for the noise in range and pose.
        behind: How far beyond the beam's end its hit is counted: the solid starts at the surface.
        vouched: A scan's hits shield the cells this near them from being cleared by its other beams.
        bridged: Cells this near a pass are never in shadow. A 3D scanner's rings lie further apart.
    """

    resolution: float
    pairs: int
    reach: float
    pass_weight: float
    margin: float
    behind: float
    vouched: int
    bridged: int


DESIGNS = {
    2: Design(
        resolution=0.05, pairs=5, reach=4.5, pass_weight=0.04, margin=1.2, behind=0.35, vouched=2, bridged=1
    ),
    3: Design(
        resolution=0.1, pairs=16, reach=5, pass_weight=0.1, margin=0.6, behind=0.2, vouched=1, bridged=3
    ),
}
