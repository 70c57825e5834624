"""The MONAI Label app: registers the study, the tasks and the routes."""

import gc
import logging
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from monailabel.config import settings
from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.tasks.strategy import Strategy
from monailabel.utils.sessions import Sessions

from segbanana import __version__
from segbanana.errors import InputError
from segbanana.server.batch import Batch
from segbanana.server.datastore import StudyDatastore
from segbanana.server.holds import ANONYMOUS
from segbanana.server.launch import is_url, web_origin
from segbanana.server.policy import Policy
from segbanana.server.replies import Refusal, SecretFilter
from segbanana.server.service import Service
from segbanana.server.study import Study
from segbanana.server.task import CLICK_MODEL, DESCRIPTION, MODEL, STRATEGY, ClickTask, SegmentTask
from segbanana.server.train_task import FitTask
from segbanana.training.budget import DEFAULT_MINUTES

_CONF_KEYS = ("supports", "config", "engines", "max_cost", "origins", "auto_train", "train_minutes")


class SegBananaApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        if unknown := sorted(conf.keys() - {*_CONF_KEYS, "server_mode"}):  # which is MONAI Label's own
            raise InputError(f"--conf {unknown[0]} is not known. The keys are {', '.join(_CONF_KEYS)}.")
        for handler in (*logging.getLogger().handlers, *logging.getLogger("uvicorn").handlers):
            handler.addFilter(SecretFilter())
        # It logs a line whenever it looks at the folder.
        logging.getLogger("monailabel.datastore.local").setLevel(logging.ERROR)
        supports = Path(conf["supports"]).resolve() if conf.get("supports") else None
        config = Path(conf["config"]) if conf.get("config") else None  # as given, since it may name a preset
        engines = conf.get("engines", "").replace(",", " ").split()
        if (auto_train := conf.get("auto_train", "true").lower()) not in ("true", "false"):
            raise InputError(f"--conf auto_train is {auto_train}. Give true or false.")
        trains, minutes = auto_train == "true" and settings.MONAI_LABEL_TASKS_TRAIN, _number(conf, "train_minutes")
        policy = Policy.of(
            config, engines, _number(conf, "max_cost"), trains, DEFAULT_MINUTES if minutes is None else minutes
        )
        self.service = Service(Study(_datastore(studies), supports), policy)
        self.tasks = {MODEL: SegmentTask(self.service), CLICK_MODEL: ClickTask(self.service)}
        self._origins = [web_origin(text) for text in conf.get("origins", "").replace(",", " ").split()]
        self.batches: list[Batch] = []
        super().__init__(app_dir, studies, conf, name="SegBanana", description=DESCRIPTION, version=__version__)

    def init_datastore(self) -> StudyDatastore:
        return self.service.study.datastore

    def init_infers(self) -> dict[str, SegmentTask]:
        return self.tasks

    def init_trainers(self) -> dict[str, FitTask]:
        return {MODEL: FitTask(self.service)}

    def init_strategies(self) -> dict[str, Strategy]:
        return {STRATEGY: _MostDoubtful(self.service)}

    def on_init_complete(self) -> None:
        from segbanana.server.web.attach import attach  # imports the web app, which other processes do without

        shutil.rmtree(self.service.study.uploads, ignore_errors=True)  # left by a server that was killed
        attach(self.service, self._origins)
        _warm_up()
        self.service.trainer.consider()
        super().on_init_complete()

    def task(self, model: object) -> SegmentTask:
        if not isinstance(model, str) or model not in self.tasks:
            raise Refusal(404, f"There is no model {model!r}. Use {' or '.join(self.tasks)}.")
        return self.tasks[model]

    def train_task(self, model: str) -> FitTask:
        if not self._trainers:
            raise Refusal(404, "This server trains nothing, since MONAI_LABEL_TASKS_TRAIN is off. Ask its operator.")
        if model not in self._trainers:
            raise Refusal(404, f"There is no model {model!r} to train. Use {MODEL}.")
        task: FitTask = self._trainers[model]
        return task

    def infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        """The inherited one opens any path, and saves under any tag, that the request names."""
        labelmap, report = self.task(request.get("model"))(request)
        return {"label": labelmap, "file": labelmap, "params": report}

    def batch_infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        return Batch(self.service, request).run()

    def infer_wsi(self, request: dict[str, Any], datastore: Any = None) -> Any:
        raise Refusal(404, f"SegBanana has no whole-slide model. Use /infer/{MODEL}.")

    def _load_sessions(self, load: bool = False) -> Sessions | None:
        return _Sessions(settings.MONAI_LABEL_SESSION_PATH, settings.MONAI_LABEL_SESSION_EXPIRY) if load else None


class _MostDoubtful(Strategy):
    def __init__(self, service: Service) -> None:
        super().__init__("The case that the critic doubts most, and that nobody else is working on")
        self._service = service

    def __call__(self, request: dict[str, Any], datastore: Any) -> dict[str, str] | None:
        case = self._service.next_case(request.get("user", ANONYMOUS))
        return {"id": case} if case else None


class _Sessions(Sessions):
    def add_session(self, data_file: str, expiry: int = 0, uncompress: bool = False, session_id: Any = None) -> Any:
        if uncompress:  # an archive's members can name any path
            raise InputError("This server unpacks no archives. Upload the scan as one file.")
        return super().add_session(data_file, expiry)

    def remove_expired(self) -> int:
        """The inherited one runs at start-up, and crashes on a session that a killed server left half written."""
        expired = []
        for record in Path(self.store_path).glob("*/meta.info"):
            with suppress(OSError, ValueError):
                session = self.get_session(record.parent.name, update_ts=False, fetch_cache=False)
                if session and session.last_access_ts + session.expiry < time.time():
                    expired.append(record.parent.name)
        for name in expired:
            self.remove_session(name)
        return len(expired)


def _warm_up() -> None:
    """Importing these, and each full collection over their objects, would stall every route in mid-job."""
    from transformers import AutoModel, Sam2VideoModel  # noqa: F401

    import segbanana.engines.local.segmenter
    import segbanana.training.run  # noqa: F401

    gc.freeze()


def _number(conf: dict[str, str], key: str) -> float | None:
    try:
        return float(conf[key]) if conf.get(key) else None
    except ValueError:
        raise InputError(f"--conf {key} is {conf[key]}. Give a number.") from None


def _datastore(studies: str) -> StudyDatastore:
    if not is_url(studies):
        return StudyDatastore(Path(studies))
    if settings.MONAI_LABEL_DATASTORE:
        raise InputError("SegBanana serves a folder or a DICOMweb archive. Unset MONAI_LABEL_DATASTORE.")
    from segbanana.server.dicomweb import ArchiveDatastore

    return ArchiveDatastore(studies.rstrip("/"))
