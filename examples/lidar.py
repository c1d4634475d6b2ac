"""Is something near the arm? Learn what its lidars normally read, then judge frames one by one."""

import numpy as np
from robocast_client import Robocast

RATE = 20
rng = np.random.default_rng(0)


def read_arm(t):
    """A made-up arm with two joints, whose two lidars see a wall and a table."""
    q = np.stack([0.8 * np.sin(0.9 * t), 0.5 * np.sin(1.3 * t)], axis=-1)
    ranges = np.stack([1.0 / np.cos(q[..., 0]), 0.6 + 0.3 * q[..., 1]], axis=-1)
    return q, ranges + rng.normal(0, 0.005, ranges.shape)


arm = Robocast().lidar("example-arm").configure(range_max=2, collision_range=0.1)
normal_work = np.arange(0, 120, 1 / RATE)
arm.upload(normal_work, *read_arm(normal_work), replace="all")
arm.fit()

# The stream carries the history from frame to frame.
stream = arm.stream()
for second, (scene, hand) in enumerate(
    {"Nobody": None, "A hand at 40 cm": 0.4, "A hand at 5 cm": 0.05}.items()
):
    for t in 200 + second + np.arange(RATE) / RATE:
        q, ranges = read_arm(t)
        if hand:
            ranges[0] = rng.normal(hand, 0.005)
        verdict = stream.classify(t, q, ranges)
    print(f"{scene}: {verdict['label'][0]}, {'go on' if verdict['clear'][0] else 'stop'}")
