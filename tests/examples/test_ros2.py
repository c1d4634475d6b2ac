"""The ROS 2 example, on Humble's messages as rosbags reads them off the wire."""

import array
import io
import uuid

import numpy as np
import pytest
from numpy.testing import assert_allclose
from robocast_client import Robocast
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from examples import ros2
from services.simulate.rgbd import CAMERA, Renderer
from tests.formats import bags
from tests.formats.bags import START, header

# The fields of vision_msgs 4 that the example reads.
VISION = {
    "Point2D": "float64 x\nfloat64 y",
    "Pose2D": "Point2D position",
    "BoundingBox2D": "Pose2D center\nfloat64 size_x\nfloat64 size_y",
    "ObjectHypothesis": "float64 score",
    "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis",
    "Detection2D": "ObjectHypothesisWithPose[] results\nBoundingBox2D bbox",
    "Detection2DArray": "std_msgs/Header header\nDetection2D[] detections",
}
TYPES = get_typestore(Stores.ROS2_HUMBLE)
for type_name, definition in VISION.items():
    TYPES.register(get_types_from_msg(definition, f"vision_msgs/msg/{type_name}"))


def message(name, fields):
    name = name.replace("/", "/msg/")
    return TYPES.deserialize_cdr(
        TYPES.serialize_cdr(bags._built(TYPES, (Nodetype.NAME, name), fields), name), name
    )


def transform(at, rpy=(0, 0, 0)):
    return message(
        "geometry_msgs/Transform", bags.tf(0, "map", "it", at, rpy)[3]["transforms"][0]["transform"]
    )


def rows(model, *columns):
    table = np.genfromtxt(
        io.BytesIO(model.observations().replace(b'"', b"")), delimiter=",", names=True, ndmin=1
    )
    return np.stack([table[column] for column in columns], 1)


@pytest.fixture
def new(server):
    with Robocast(server.url) as robocast:
        yield lambda kind: getattr(robocast, kind)(uuid.uuid4().hex).configure(auto_fit=False)


def test_a_bool_is_a_sample(new):
    door, now = new("hypertime"), message("builtin_interfaces/Time", {"sec": START, "nanosec": 250_000_000})
    ros2.on_door_state(door, message("std_msgs/Bool", {"data": True}), now)
    assert rows(door, "t", "a").tolist() == [[START + 0.25, 1]]


def test_poses_are_detections_on_the_map(new):
    hall, in_map = new("presence"), transform((10, 20, 0), (0, 0, np.pi / 2))
    for poses in ([], [{"position": {"x": 1, "y": 0}}, {"position": {"x": 2, "y": 3}}]):
        ros2.on_people(hall, message("geometry_msgs/PoseArray", header(1) | {"poses": poses}), in_map)
    assert_allclose(rows(hall, "t", "x", "y") - (START, 0, 0), [(1, 10, 21), (1, 7, 22)])


@pytest.mark.parametrize("roll", [0, np.pi])
@pytest.mark.parametrize("as_rclpy", [False, True])
def test_a_scans_hits_land_where_its_transform_puts_them(roll, as_rclpy, new):
    floor, rpy = new("occupancy"), (roll, 0, 0.7)
    scan = message("sensor_msgs/LaserScan", bags.laser(0, [2, np.nan, -np.inf, 3, np.inf])[3])
    if as_rclpy:
        scan.ranges = array.array("f", scan.ranges)
    ros2.on_laser_scan(floor, scan, transform((5, 6, 0.2), rpy))
    hits = [(reach * np.cos(angle), reach * np.sin(angle), 0) for reach, angle in ((2, -1), (3, 0.5))]
    stored = rows(floor, "x", "y", "occupied")
    assert stored[:, 2].tolist() == [1, 1, 0]
    assert_allclose(stored[:2, :2], Rotation.from_euler("xyz", rpy).apply(hits)[:, :2] + (5, 6))


def test_a_clouds_points_land_where_its_transform_puts_them(new):
    yard, rpy, points = new("terrain"), (0.1, -0.4, 2), np.array([(1, 2, 3), (4, 5, -6), (np.nan,) * 3])
    cloud = message("sensor_msgs/PointCloud2", bags.cloud(0, points)[3])
    assert ros2.on_point_cloud(yard, cloud, transform((7, 8, 9), rpy))["skipped"] == 1
    assert_allclose(
        rows(yard, *"xyz"), Rotation.from_euler("xyz", rpy).apply(points[:2]) + np.array([7, 8, 9])
    )


def test_an_arm_stops_for_a_hand(new):
    arm, rng, t = new("lidar").configure(range_max=2), np.random.default_rng(0), np.arange(600) / 20
    arm.upload(t, np.c_[np.sin(t), 2 + np.cos(t)], np.c_[1 + 0.3 * np.sin(t) + rng.normal(0, 0.005, 600)])
    arm.fit()
    stream = arm.stream()

    def is_clear(now, metres):
        state = message(
            "sensor_msgs/JointState", bags.joints(now, ["elbow", "base"], [2 + np.cos(now), np.sin(now)])[3]
        )
        reading = message("sensor_msgs/Range", bags.distance(now, "/range", metres)[3])
        return ros2.on_arm_frame(stream, ["base", "elbow"], state, [reading])

    assert all(is_clear(now, 1 + 0.3 * np.sin(now)) for now in t[:20])
    assert not [is_clear(now, -np.inf) for now in t[20:40]][-1]


@pytest.mark.parametrize("encoding", ["16UC1", "32FC1"])
def test_a_detected_person_is_placed_on_the_map(encoding, new):
    shop, robot, rng = new("pedestrians"), (2, 1, np.pi / 2), np.random.default_rng(0)
    lens = {"k": CAMERA.k, "d": [0] * 5, "distortion_model": "plumb_bob", "width": 640, "height": 480}
    for camera in ("front", "back"):
        info = message("sensor_msgs/CameraInfo", header(0, camera) | lens)
        ros2.on_camera_info(shop, info, CAMERA.position, CAMERA.rpy)

    view = Renderer().view(robot, np.array([2.5 + 5j]), rng)
    ((left, top, width, height),) = view.boxes
    box = {
        "center": {"position": {"x": left + width / 2, "y": top + height / 2}},
        "size_x": width,
        "size_y": height,
    }
    detections = [{"bbox": box, "results": [{"hypothesis": {"score": 0.9}}]}]
    pixels = view.millimetres if encoding == "16UC1" else (view.millimetres / 1000).astype("<f4")
    layout = {"height": 480, "width": 640, "encoding": encoding, "step": pixels.strides[0]}
    reply = ros2.on_detections(
        shop,
        message("vision_msgs/Detection2DArray", header(0, "front") | {"detections": detections}),
        message("sensor_msgs/Image", layout | {"data": pixels.view("u1").ravel()}),
        transform((2, 1, 0), (0, 0, np.pi / 2)),
    )
    (person,) = reply["people"]
    assert_allclose((person["x"], person["y"]), (2.5, 5), atol=0.1)
