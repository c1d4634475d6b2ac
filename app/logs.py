"""Logging, set up alike in every process."""

import logging

logger = logging.getLogger("robocast")


def set_up_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s [%(process)d] %(message)s", level=logging.WARNING)
    logger.setLevel(logging.INFO)
