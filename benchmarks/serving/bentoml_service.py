"""Our models as a BentoML service."""

from functools import cache
from typing import Any

import bentoml
import numpy as np

from benchmarks.serving.bare import hosted


@bentoml.service(workers=1, metrics={"enabled": False}, logging={"access": {"enabled": False}})
class Hosted:
    def __init__(self):
        self.hosted = cache(hosted)

    @bentoml.api
    async def infer(self, model: str, columns: dict[str, Any]) -> dict[str, Any]:
        answer = self.hosted(model)(
            {name: c if isinstance(c, str) else np.array(c) for name, c in columns.items()}
        )
        return {str(name): c if isinstance(c, str) else c.tolist() for name, c in answer.items()}
