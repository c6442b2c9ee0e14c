"""Published methods to compare against, reached by name."""

from functools import partial
from typing import Any

from unshortcut.methods.base import Finetuning, Fitter, Method
from unshortcut.methods.baselines.chemometrics import (
    PDSSettings,
    PLSSettings,
    fit_named_ridge,
    fit_pds,
    fit_pls,
    fit_slope_bias,
)
from unshortcut.methods.baselines.erm import fit_craig, fit_erm, fit_random_subset, fit_swad
from unshortcut.methods.baselines.group_robust import (
    LISA,
    DFRSettings,
    GroupDRO,
    fit_dfr,
    fit_upweighted,
)
from unshortcut.methods.baselines.invariance import CORAL, IBIRM, IRM, Fish, REx, fit_matchdg
from unshortcut.methods.baselines.projected import with_projection
from unshortcut.methods.baselines.trainer import Trainer
from unshortcut.methods.baselines.tuning import TrainerSettings, fit_on_environments
from unshortcut.methods.baselines.two_stage import JTTSettings, fit_afr, fit_jtt, fit_xrm
from unshortcut.methods.settings import LearnerSettings


def _classifier(name: str, fit: Fitter, **declared: Any) -> Method:
    """Every classifying baseline is made here, so a step that they all share belongs here."""
    return with_projection(Method(name, {"classification": fit}, **declared))


def _on_environments(kind: type[Trainer], finetuning: Finetuning | None = None) -> Method:
    fit = partial(fit_on_environments, kind)
    return _classifier(
        kind.NAME, fit, settings=TrainerSettings, needs="attribute", finetuning=finetuning
    )


def _semi_supervised(name: str, **variant: Any) -> Method:
    return Method(name, finetuning=Finetuning("unlabelled rows", pairs="head", **variant))


BASELINES = (
    _classifier("erm", fit_erm, finetuning=Finetuning(pairs="ignored")),
    _classifier(
        "erm-upweighted", fit_upweighted, needs="attribute", finetuning=Finetuning(weights="groups")
    ),
    _on_environments(IRM, Finetuning("attribute", risk="irm")),
    _on_environments(IBIRM),
    _on_environments(REx),
    _on_environments(GroupDRO, Finetuning("attribute", risk="worst group", weights="groups")),
    _on_environments(Fish),
    _on_environments(LISA),
    _on_environments(CORAL),
    _classifier("swad", fit_swad, settings=TrainerSettings),
    _classifier(
        "matchdg",
        fit_matchdg,
        settings=TrainerSettings,
        needs="pairs",
        finetuning=Finetuning("attribute", learns_matches=True),
    ),
    _classifier("random-subset", fit_random_subset),
    _classifier("craig", fit_craig),
    _classifier("dfr", fit_dfr, settings=DFRSettings, needs="validation attribute"),
    _classifier("jtt", fit_jtt, settings=JTTSettings),
    _classifier("afr", fit_afr, settings=TrainerSettings),
    _classifier("xrm", fit_xrm, settings=TrainerSettings),
    with_projection(Method("ridge", {"regression": fit_named_ridge}, settings=LearnerSettings)),
    with_projection(Method("pls", {"regression": fit_pls}, settings=PLSSettings)),
    Method("slope-bias", {"regression": fit_slope_bias}, settings=LearnerSettings, needs="pairs"),
    Method("pds", {"regression": fit_pds}, settings=PDSSettings, needs="pairs"),
    _semi_supervised("fixmatch"),
    _semi_supervised("stylematch", swaps_styles=True),
    _semi_supervised("fixmatch-upcsc", upcsc=True),
    _semi_supervised("stylematch-upcsc", swaps_styles=True, upcsc=True),
)
