"""Learn an arm from a log of its normal work."""

from dataclasses import dataclass, replace

import numpy as np, os

from services.arrays import Bools, Columns, Floats, Ints
from services.face import Json, Progress
from services.lidar import alarm, anomaly, clustering, collision, validation
from services.lidar.anomaly import Expectation
from services.lidar.density import Density, inputs
from services.lidar.detector import Detector
from services.lidar.history import History
from services.lidar.kinematics import Arm
from services.lidar.log import Log, read_log
from services.lidar.model import LidarModel, Shape
from services.lidar.network import Scaling, sigmoid
from services.lidar.noise import Noise
from services.lidar.novelty import fit_familiar
from services.lidar.published_fit import fit_hierarchy
from services.lidar.report import alarm_report, log_report, sensor_report
from services.lidar.settings import LidarSettings
from services.lidar.silence import Silence
from services.lidar.training import train_classifiers, train_density
from services.lidar.visits import find_visits

# Readings used to train the density, to validate it, and to train each classifier. More add little.
TRAINING_READINGS = 1_000_000
VALIDATION_READINGS = 400_000
CLASSIFIER_READINGS = 130_000

SEED = 0


def fit(observations: Columns, settings: LidarSettings, progress: Progress) -> LidarModel:
    log = read_log(observations, settings)
    shape = Shape(observations["q"].shape[1], observations["ranges"].shape[1], log.period)
    method = fit_hierarchy if settings.method == "published" else fit_detector
    judge, found = method(log, shape.sensors, settings, np.random.default_rng(SEED), progress)
    return LidarModel(settings, shape, judge, log_report(log, shape, settings) | found)


def fit_detector(
    log: Log, sensors: int, settings: LidarSettings, rng: np.random.Generator, progress: Progress
) -> tuple[Detector, Json]:
    arm, range_max, channels = settings.arm(), settings.range_max_metres, log.frames.y.shape[1]
    fold = validation.folds(len(log), rng)

    # What should each sensor read at each pose? A long log is thinned, and visitors are left out.
    stride = 1 + len(log) * channels // TRAINING_READINGS
    sample = log[np.arange(0, len(log), stride)]
    visits = find_visits(sample.frames)
    density = _fit_density(sample, ~visits & ~sample.other, fold[::stride], arm, range_max, rng, progress)
    familiar = fit_familiar(sample.frames.q, fold[::stride])

    # How wrong is that on frames that a network has not seen?
    rows = validation.stretches(len(log), VALIDATION_READINGS // channels)
    check = log[rows]
    y, usual = check.frames.y, ~visits[rows // stride] & ~check.other
    returns = usual & (y < range_max)
    mixture = validation.held_out(density, arm, check.frames, fold[rows])
    density = replace(density, widening=validation.widening(mixture, y, returns) ** WIDEN)
    normal = Expectation.of(replace(mixture, scale=mixture.scale * density.widening))
    noise = Noise.of(y[:, :sensors], (y - normal.expected)[:, :sensors], returns[:, :sensors])
    silence = Silence.usual(channels, log.period, range_max)
    progress(0.8)

    # Learn to tell visitors from those errors, and set the alarm by the errors that remain.
    clean = _Rehearsal.of(np.where(usual, y, normal.expected), check, normal, noise)
    staged, visitor = _stage_visits(clean.y, check, normal, noise, settings.collision_metres, rng)
    half = fold[rows] % 2
    classifier = _fit_classifier(staged, visitor, half, rng)
    false_peaks = alarm.peaks(clean.log_odds(classifier, half), clean.y <= settings.collision_metres)
    threshold = alarm.calibrate(false_peaks, settings.false_alarms_per_minute * check.minutes)
    progress(0.9)

    detector = Detector(
        density=density,
        noise=noise,
        classifier=classifier,
        selector=_fit_selector(log, sensors, density, arm, rng),
        familiar=familiar,
        silence=silence.calibrated(check.frames, normal.low, normal.high, normal.miss),
        threshold=threshold,
        collision_range=settings.collision_metres,
        period=log.period,
        sensors=sensors,
    )
    caught = alarm.alarms(
        staged.log_odds(classifier, half), staged.y <= detector.collision_range, threshold, History()
    )
    report = alarm_report(false_peaks, threshold, caught, visitor, check, settings)
    return detector, report | sensor_report(detector, normal, y, usual, sample.frames, visits, settings)


WIDEN = 0.5


def _fit_density(
    log: Log,
    usual: Bools,
    fold: np.ndarray,
    arm: Arm | None,
    range_max: float,
    rng: np.random.Generator,
    progress: Progress,
) -> Density:
    frames, moment = log.frames, 1e-3
    q, dq = (np.repeat(joints[:, None], frames.y.shape[1], 1) for joints in (frames.q, frames.dq))
    x = _inputs(q, arm)
    speed = (x - _inputs(q - moment * dq, arm)) / moment
    return train_density(x, speed, frames.y, usual, validation.blind_members(fold), range_max, rng, lambda done: progress(0.75 * done))


def _inputs(q: Floats, arm: Arm | None) -> Floats:
    return np.concatenate([inputs(block, arm)[0] for block in np.array_split(q, 1 + len(q) // 1000)])


@dataclass(frozen=True)
class _Rehearsal:
    """Readings, and the classifier's features for them against the held-out expectation."""

    y: Floats
    returned: Bools
    features: Floats

    @classmethod
    def of(cls, y: Floats, log: Log, normal: Expectation, noise: Noise) -> "_Rehearsal":
        dt, history = log.frames.dt[:, None], History()
        evidence = anomaly.weigh(y, dt, normal, noise, log.period, history)
        return cls(
            y, evidence.returned, collision.features(y, dt, normal, evidence, history).astype(np.float32)
        )

    def log_odds(self, classifier: collision.Classifier, half: Ints) -> Floats:
        """From the network that did not train on each frame."""
        if os.environ.get("AVG"): return classifier(self.features, self.returned)
        return classifier.halves(self.features, self.returned)[half, np.arange(len(half))]


def _stage_visits(
    y: Floats, log: Log, normal: Expectation, noise: Noise, collision_range: float, rng: np.random.Generator
) -> tuple[_Rehearsal, Bools]:
    """Write made-up visits over the log. A short log is used several times, side by side."""
    copies = np.tile(np.arange(y.shape[1]), max(CLASSIFIER_READINGS // y.size, 1))
    t = np.cumsum(np.minimum(log.frames.dt, 10 * log.period))
    visited, visitor = collision.made_up_visits(y[:, copies], t, noise, collision_range, rng)
    return _Rehearsal.of(visited, log, normal.channels(copies), noise), visitor


def _fit_classifier(
    staged: _Rehearsal, visitor: Bools, half: Ints, rng: np.random.Generator
) -> collision.Classifier:
    """Network k never sees the frames whose `half` is k."""
    scaling = Scaling.of(staged.features.reshape(-1, staged.features.shape[-1]).astype(float))
    pools = [np.flatnonzero(staged.returned & (half != k)[:, None]) for k in (0, 1)]
    picks = np.stack([np.resize(pool, max(map(len, pools))) for pool in pools], 1)
    x, target = scaling(staged.features.reshape(visitor.size, -1)[picks]), visitor.ravel()[picks]
    ones = np.ones(picks.shape)
    e = float(os.environ.get("LS",0)); target = np.where(target, 1-e, e/10)
    x = x + float(os.environ.get("NZ",0))*rng.standard_normal(x.shape,np.float32)
    network = train_classifiers(x, target, ones, 0 * ones, rng, steps=600, batch=768)
    return collision.Classifier(network, scaling)


def _fit_selector(
    log: Log, sensors: int, density: Density, arm: Arm | None, rng: np.random.Generator
) -> clustering.Selector:
    """Guess which readings are of the arm, correct the guesses by any labels, and pool them in networks."""
    labelled = np.flatnonzero((log.own | log.background).any(1))
    most = CLASSIFIER_READINGS // 2 // log.frames.y.shape[1]
    log = log[
        np.union1d(np.arange(0, len(log), 1 + len(log) // most), labelled[:: 1 + len(labelled) // most])
    ]
    frames, lidars = log.frames, np.s_[:, :sensors]
    q, y = density.lagged(frames.q, frames.dq), frames.y[lidars]
    returns = (y < density.range_max) & ~log.other[lidars]
    shift = clustering.base_shift(density, arm, q, frames.y)[lidars]
    q = q[lidars]
    log_odds = clustering.still_log_odds(shift if clustering.base_moves(frames.q) else None, y)

    x = clustering.features(q, y)
    scaling = Scaling.of(x)
    likeness = np.concatenate([scaling(x)[..., :-1] / 1.5, x[..., -1:] / 0.25, log_odds[..., None] / 6], -1)
    own, known = log.own[lidars], (log.own | log.background)[lidars] & returns

    radius, geometry = 0.0, np.zeros(y.shape)
    if arm:
        distance = arm.place(q).body_distance(y)
        guess = clustering.spread_labels(sigmoid(log_odds), likeness, known, own)
        radius = clustering.fit_radius(distance[returns], guess[returns], arm)
        geometry = clustering.body_log_odds(distance, radius)
        log_odds = geometry + np.clip(log_odds, -4, 4) / 2
    target = clustering.spread_labels(sigmoid(log_odds), likeness, known, own)
    network = train_classifiers(scaling(x), target, returns, geometry, rng, steps=400, batch=192)
    return clustering.Selector(network, scaling, radius)
