"""The study's model: what it learnt from, how good it is, and the way back."""

from typing import Any

from fastapi import APIRouter

from segbanana.server.learning.describing import describe_model, describe_training
from segbanana.server.web.login import Admin, AnyUser
from segbanana.server.web.shared import Served

router = APIRouter(tags=["SegBanana"])


@router.get("/model")
def model(service: Served, user: AnyUser) -> dict[str, Any]:
    trainer = service.trainer
    in_use = trainer.store.in_use
    return {
        "model": describe_model(in_use),
        "previous": in_use.previous[-1].name if in_use.previous else None,
        "auto_train": service.policy.auto_train,
        "training": describe_training(trainer),
        "warnings": list(dict.fromkeys(filter(None, (*in_use.warnings, trainer.obstacle)))),
    }


@router.post("/model/rollback")
def roll_back(service: Served, user: Admin) -> dict[str, Any]:
    service.trainer.go_back()
    return model(service, user)
