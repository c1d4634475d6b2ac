"""When to leave, and which way to go? Join door forecasts, crowd exposure and the occupancy map.

A wall at x = 10 parts a hall of 20 by 10 m. It has a door in the south, a door in the north, and an arch.
"""

from datetime import datetime, timezone

import numpy as np
from robocast_client import Robocast

HOUR, DAY = 3600, 86400
START = datetime(2025, 1, 6, tzinfo=timezone.utc).timestamp()
SPEED, RADIUS = 0.8, 0.3
# Seconds lost at a closed door, for each person met, and for each hour that the errand waits.
CLOSED_DOOR, PERSON, DELAY = 300, 300, 10
# Each route's waypoints, and the doors on it.
ROUTES = {
    "arch": ([(2, 5), (18, 5)], []),
    "north": ([(2, 5), (8, 8), (12, 8), (18, 5)], ["example-north-door"]),
    "south": ([(2, 5), (8, 2), (12, 2), (18, 5)], ["example-south-door"]),
}


def learn(robocast):
    """Two made-up weeks. A pallet blocks the arch, and the north door has a queue from 11 to 15."""
    rng = np.random.default_rng(0)
    x, y = np.mgrid[0:20:0.05, 0:10:0.05].reshape(2, -1) + 0.025
    wall = (np.abs(x - 10) < 0.1) & (np.abs((y - 0.5) % 3 - 1.5) > 0.8)
    pallet = (np.abs(x - 9) < 0.4) & (np.abs(y - 5) < 0.6)
    floor = robocast.occupancy("example-floor").configure(auto_fit=False)
    floor.upload(x, y, occupied=wall | pallet, replace="all")
    floor.fit()

    t = START + np.arange(0, 14 * DAY, 600)
    for name, opens in {"example-north-door": 7 * HOUR, "example-south-door": 13 * HOUR}.items():
        usually = (opens <= t % DAY) & (t % DAY < 19 * HOUR)
        door = robocast.hypertime(name).configure(auto_fit=False)
        door.upload(t, rng.random(len(t)) < np.where(usually, 0.98, 0.02), replace="all")
        door.fit()

    passing = rng.uniform((0, 0, 0), (DAY, 20, 10), (3000, 3))
    queueing = rng.uniform((11 * HOUR, 6, 7), (15 * HOUR, 9, 9), (20_000, 3))
    time_of_day, x, y = np.vstack([passing, queueing]).T
    crowd = robocast.presence("example-crowd").configure(auto_fit=False)
    crowd.upload(START + DAY * rng.integers(14, size=len(x)) + time_of_day, x, y, replace="all")
    crowd.add_coverage(
        START, START + 14 * DAY, [(0, 0), (20, 0), (20, 10), (0, 10)], key="the first fortnight"
    )
    crowd.fit()


def costs(robocast, path, doors, depart):
    """Seconds that the route is expected to cost for each departure. Whatever is not known rules it out."""
    if robocast.occupancy("example-floor").check_path(path, RADIUS)["state"] != "free":
        return np.full(len(depart), np.inf)
    driving = np.linalg.norm(np.diff(path, axis=0), axis=1).sum() / SPEED
    met = robocast.presence("example-crowd").exposure(path, depart, speed=SPEED, radius=1)["exposure"]
    # None becomes NaN in an array of floats.
    cost = driving + PERSON * np.array(met, float) + DELAY * (depart - depart[0]) / HOUR
    if doors:
        for p_open in robocast.predict_many(doors, depart + driving / 2)["mean"]:
            cost += CLOSED_DOOR * (1 - np.array(p_open, float))
    return np.nan_to_num(cost, nan=np.inf, posinf=np.inf)


robocast = Robocast()
learn(robocast)

depart = START + 15 * DAY + np.arange(11.5 * HOUR, 17 * HOUR, HOUR / 4)
plans = []
for name, (path, doors) in ROUTES.items():
    cost = costs(robocast, path, doors, depart)
    if np.isfinite(cost.min()):
        when = f"{datetime.fromtimestamp(depart[cost.argmin()], timezone.utc):%H:%M}"
        plans.append((cost.min(), name, when))
        print(f"{name}: best at {when}, for {cost.min():.0f} s")
    else:
        print(f"{name}: ruled out")

_, name, when = min(plans)
print(f"Leave at {when} by the {name} route")
