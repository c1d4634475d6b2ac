"""How high and how steep is the ground? Learn it from a point cloud."""

import numpy as np
from robocast_client import Robocast

# A made-up cloud of a yard of 20 by 20 m, which has a mound 1.5 m high in its middle.
rng = np.random.default_rng(0)
x, y = rng.uniform(0, 20, (2, 20_000))
z = 1.5 * np.exp(-((x - 10) ** 2 + (y - 10) ** 2) / 18) + rng.normal(0, 0.01, len(x))

yard = Robocast().terrain("example-yard").configure(auto_fit=False)
yard.upload(x, y, z, replace="all")  # or yard.upload_file("survey.laz")
yard.fit()

places = {"The top": (10, 10), "The flank": (13, 10), "Over the fence": (60, 10)}
ground = yard.query(*np.transpose(list(places.values())))
for place, height, slope in zip(places, ground["z"], ground["slope"], strict=True):
    print(
        f"{place}: "
        + ("not known" if height is None else f"{height:.2f} m high, {np.degrees(slope):.0f} degrees")
    )
