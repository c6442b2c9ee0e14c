"""Published methods to compare against, reached by name."""

from functools import partial

from unshortcut.methods.baselines.erm import fit_craig, fit_erm, fit_random_subset, fit_swad
from unshortcut.methods.baselines.group_robust import LISA, GroupDRO, fit_dfr, fit_upweighted
from unshortcut.methods.baselines.invariance import CORAL, IBIRM, IRM, Fish, REx, fit_matchdg
from unshortcut.methods.baselines.regression import fit_named_ridge, fit_pls, fit_slope_bias
from unshortcut.methods.baselines.tuning import fit_on_environments
from unshortcut.methods.baselines.two_stage import fit_afr, fit_jtt, fit_xrm
from unshortcut.methods.method import Method

BASELINES: dict[str, Method] = {
    "erm": Method("nothing", fit_erm),
    "erm-upweighted": Method("attribute", fit_upweighted),
    **{
        kind.NAME: Method("attribute", partial(fit_on_environments, kind))
        for kind in (IRM, IBIRM, REx, GroupDRO, Fish, LISA, CORAL)
    },
    "swad": Method("nothing", fit_swad),
    "matchdg": Method("pairs", fit_matchdg),
    "random-subset": Method("nothing", fit_random_subset),
    "craig": Method("nothing", fit_craig),
    "dfr": Method("validation attribute", fit_dfr),
    "jtt": Method("nothing", fit_jtt),
    "afr": Method("nothing", fit_afr),
    "xrm": Method("nothing", fit_xrm),
    "ridge": Method("nothing", regress=fit_named_ridge),
    "pls": Method("nothing", regress=fit_pls),
    "slope-bias": Method("pairs", regress=fit_slope_bias),
}
