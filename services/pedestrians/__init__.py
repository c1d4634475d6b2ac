"""Where people are heading, and whether they are entering, leaving or interested.

A camera's frame runs through `tracking`, `depth` and `camera` to a position on the map; `live` keeps the
state between frames. Positions run through `walker` to a `model`, in `intent`. Points on the ground are
complex numbers x + iy, so turning into another frame is one multiplication.
"""
