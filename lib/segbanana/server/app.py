"""The MONAI Label app: registers the task and its route."""

from pathlib import Path
from typing import Any

from fastapi import HTTPException
from monailabel.interfaces.app import MONAILabelApp

from segbanana import __version__
from segbanana.errors import InputError
from segbanana.server.sources import study_image
from segbanana.server.task import MODEL, SegmentTask
from segbanana.settings import load_settings

_CONF_KEYS = {"supports", "config", "server_mode"}  # the last is MONAI Label's own


class SegBananaApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        if unknown := sorted(conf.keys() - _CONF_KEYS):
            raise InputError(f"--conf {unknown[0]} is not known. Use --conf supports DIR or --conf config FILE.")
        supports, config = (Path(conf[key]).resolve() if conf.get(key) else None for key in ("supports", "config"))
        self.task = SegmentTask(supports, load_settings(config))
        super().__init__(
            app_dir, studies, conf, name="SegBanana", description=self.task.description, version=__version__
        )

    def init_infers(self) -> dict[str, SegmentTask]:
        return {MODEL: self.task}

    def on_init_complete(self) -> None:
        from segbanana.server.routes import attach_routes  # imports the web app, which batch processes do without

        attach_routes()
        super().on_init_complete()

    def infer(self, request: dict[str, Any], datastore: Any = None) -> Any:
        """MONAI Label's own way in, where a client can set every key: take a study's id and the options, no more."""
        if request.get("model") != MODEL:
            raise HTTPException(404, f"There is no model {request.get('model')!r}. Use {MODEL!r}.")
        image = study_image(datastore or self.datastore(), request.get("image"))
        return super().infer({"model": MODEL, "image": str(image), "params": request}, datastore)

    def infer_wsi(self, request: dict[str, Any], datastore: Any = None) -> Any:
        # The inherited one opens any path that the request names.
        raise HTTPException(404, f"SegBanana has no whole-slide model. Use /infer/{MODEL}.")
