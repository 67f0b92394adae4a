"""The model of an incremental job's inference worker, which follows hot updates."""

import json
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from trimtab.edge.worker.environment import model_path, parameter, say
from trimtab.edge.worker.reporting import Courier, Report
from trimtab.edge.worker.serving import announce_readiness
from trimtab.jobtools.signals import heed_sigterm

HOT_UPDATE_MOUNT, CONFIG_FILE = "/model-hot-update", "model_config.json"

M = TypeVar("M")


class ServedModel(Generic[M]):
    """Loads the deployed model. With hot update, it loads each later model in the background."""

    current: M
    """The model to use. Read it anew for each request. Only a model that has loaded replaces it."""
    round: int
    """The round that trained `current`, or 0 for the model that was there first."""

    def __init__(self, load: Callable[[Path], M]) -> None:
        heed_sigterm()
        self._load, self._courier = load, Courier()
        self._config = os.environ.get("MODEL_HOT_UPDATE_CONFIG")
        self._offered, path = self._offer()
        try:
            self._adopt(path)
        except Exception as error:
            if self._config:
                self._report("failed", error).deliver()
            raise
        announce_readiness()
        if self._config:
            period = parameter("MODEL_POLL_PERIOD_SECONDS", 60.0)
            threading.Thread(target=self._follow, args=[period], daemon=True).start()

    def _offer(self) -> tuple[int, Path | None]:
        if not self._config:
            return parameter("MODEL_ROUND", 0), None
        try:
            config = json.loads(Path(self._config).read_bytes())["model_config"]
        except FileNotFoundError:
            return 0, None
        return int(config["model_update_time"]), Path(config["model_path"])

    def _adopt(self, path: Path | None) -> None:
        self.current, self.round = self._load(path or model_path()), self._offered
        if self._config:
            self._courier.take(self._report("completed"))

    def _follow(self, period: float) -> None:
        while True:
            time.sleep(period)
            try:
                offered, path = self._offer()
                is_new, self._offered = offered not in (self._offered, self.round), offered
                if is_new:
                    self._adopt(path)
                    say(f"serving the model of round {offered}")
            except Exception as error:
                say(f"cannot load the model of round {self._offered}: {error!r}")
                self._courier.take(self._report("failed", error))

    def _report(self, status: str, error: Exception | None = None) -> Report:
        problem = {"message": f"{type(error).__name__}: {error}"[:1000]} if error else {}
        return Report("deploy", status, {"round": self._offered, **problem})
