"""Where and when are people? Learn it from detections, and pick a quiet time to drive through."""

from datetime import datetime, timezone

import numpy as np
from robocast_client import Robocast

HOUR, DAY = 3600, 86400
START = datetime(2025, 1, 6, tzinfo=timezone.utc).timestamp()

# Made-up detections over two weeks in a hall of 12 by 8 m: passers-by, and a lunch queue at (6, 4).
rng = np.random.default_rng(0)
passing = rng.uniform((0, 0, 0), (DAY, 12, 8), (2000, 3))
queueing = rng.normal((12.5 * HOUR, 6, 4), (HOUR / 2, 0.7, 0.7), (2000, 3))
time_of_day, x, y = np.vstack([passing, queueing]).T
t = START + DAY * rng.integers(14, size=len(x)) + time_of_day

hall = Robocast().presence("example-hall").configure(timezone="UTC", auto_fit=False)
hall.upload(t, x, y, replace="all")
# This says that the quiet hours were watched too. With a key, running the script again adds nothing.
hall.add_coverage(START, START + 14 * DAY, [(0, 0), (12, 0), (12, 8), (0, 8)], key="the first fortnight")
hall.fit()

hours = ["09:00", "12:30", "16:00"]
trip = hall.exposure([(1, 4), (11, 4)], [f"2025-01-21T{hour}" for hour in hours], speed=0.5, radius=1)
for hour, exposure in zip(hours, trip["exposure"], strict=True):
    print(f"Leaving at {hour}: {exposure:.3f} detections expected within 1 m")
