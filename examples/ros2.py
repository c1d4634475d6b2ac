"""How ROS 2 messages map to calls. Copy what your node needs.

Each function takes messages as rclpy or rosbags gives them. `in_map` is the geometry_msgs/Transform of the
message's frame at its stamp:

    in_map = buffer.lookup_transform("map", message.header.frame_id, message.header.stamp).transform

Calls block, so make them from a callback group or thread that your controller does not share.
"""

import numpy as np


def seconds(stamp):
    return stamp.sec + stamp.nanosec / 1e9


def rotation(transform):
    q = transform.rotation
    cross = np.array([[0, -q.z, q.y], [q.z, 0, -q.x], [-q.y, q.x, 0]])
    return np.eye(3) + 2 * q.w * cross + 2 * cross @ cross


def to_map(points, in_map):
    shift = in_map.translation
    return points @ rotation(in_map).T + (shift.x, shift.y, shift.z)


def planar_pose(in_map):
    forward = rotation(in_map)[:, 0]
    return in_map.translation.x, in_map.translation.y, np.arctan2(forward[1], forward[0])


def on_door_state(door, state, now):
    """std_msgs/Bool, or a number, to hypertime. It has no header, so pass `node.get_clock().now().to_msg()`."""
    return door.upload(seconds(now), state.data)


def on_people(hall, poses, in_map):
    """geometry_msgs/PoseArray to presence."""
    places = np.reshape(
        [(pose.position.x, pose.position.y, pose.position.z) for pose in poses.poses], (-1, 3)
    )
    x, y, _ = to_map(places, in_map).T
    return hall.upload(np.full(len(x), seconds(poses.header.stamp)), x, y)


def on_laser_scan(floor, scan, in_map):
    """sensor_msgs/LaserScan, from a level scanner, to occupancy. NaN and infinity go as they are."""
    # A scanner that hangs upside down sweeps the other way round.
    turn = np.sign(rotation(in_map)[2, 2])
    fields = {
        "t": seconds(scan.header.stamp),
        "pose": planar_pose(in_map),
        "angle_min": turn * scan.angle_min,
        "angle_increment": turn * scan.angle_increment,
        "range_min": scan.range_min,
        "range_max": scan.range_max,
        "ranges": scan.ranges,
    }
    return floor.upload_scans(fields)


def on_point_cloud(yard, cloud, in_map):
    """sensor_msgs/PointCloud2, with float32 coordinates, to terrain. Points with NaN are skipped."""
    offsets = {field.name: field.offset for field in cloud.fields}
    number = ">f4" if cloud.is_bigendian else "<f4"
    shape, strides = (cloud.height, cloud.width), (cloud.row_step, cloud.point_step)
    axes = [np.ndarray(shape, number, cloud.data, offsets[axis], strides).ravel() for axis in "xyz"]
    return yard.upload(*to_map(np.stack(axes, 1), in_map).T)


def on_arm_frame(stream, joint_names, state, readings):
    """sensor_msgs/JointState, and the latest sensor_msgs/Range of each lidar, to `arm.stream()`.

    Returns whether the arm may go on. `arm.upload` takes the same arguments as `classify`.
    """
    # A JointState lists the joints in any order.
    q = [state.position[state.name.index(name)] for name in joint_names]
    ranges = [np.inf if reading.range >= reading.max_range else reading.range for reading in readings]
    return stream.classify(seconds(state.header.stamp), q, ranges)["clear"][0]


def on_camera_info(shop, info, position, rpy):
    """sensor_msgs/CameraInfo to the setting `cameras`, with the place of the camera's body on the robot."""
    lens = {name: getattr(info, name) for name in ("k", "d", "distortion_model", "width", "height")}
    cameras = shop.configure().describe()["settings"]["cameras"]
    shop.configure(cameras=cameras | {info.header.frame_id: lens | {"position": position, "rpy": rpy}})


def on_detections(shop, found, depth, robot_in_map):
    """vision_msgs/Detection2DArray of people, and the aligned depth sensor_msgs/Image, to pedestrians."""
    people = []
    for detection in found.detections:
        centre, width, height = detection.bbox.center.position, detection.bbox.size_x, detection.bbox.size_y
        box = centre.x - width / 2, centre.y - height / 2, width, height
        people.append({"box": box, "score": detection.results[0].hypothesis.score})
    pixel = np.dtype((">" if depth.is_bigendian else "<") + {"16UC1": "u2", "32FC1": "f4"}[depth.encoding])
    return shop.frame(
        seconds(found.header.stamp),
        people,
        camera=found.header.frame_id,
        robot_pose=planar_pose(robot_in_map),
        depth=np.ndarray(
            (depth.height, depth.width), pixel, depth.data, strides=(depth.step, pixel.itemsize)
        ),
    )
