"""Published methods to compare against, reached by name."""

from functools import partial

from unshortcut.methods.baselines.afr import fit_afr
from unshortcut.methods.baselines.coral import CORAL
from unshortcut.methods.baselines.craig import fit_craig
from unshortcut.methods.baselines.dfr import fit_dfr
from unshortcut.methods.baselines.erm import fit_erm
from unshortcut.methods.baselines.erm_upweighted import fit_upweighted
from unshortcut.methods.baselines.fish import Fish
from unshortcut.methods.baselines.groupdro import GroupDRO
from unshortcut.methods.baselines.ib_irm import IBIRM
from unshortcut.methods.baselines.irm import IRM
from unshortcut.methods.baselines.jtt import fit_jtt
from unshortcut.methods.baselines.lisa import LISA
from unshortcut.methods.baselines.matchdg import fit_matchdg
from unshortcut.methods.baselines.pls import fit_pls
from unshortcut.methods.baselines.random_subset import fit_random_subset
from unshortcut.methods.baselines.rex import REx
from unshortcut.methods.baselines.ridge import fit_named_ridge
from unshortcut.methods.baselines.shared.search import fit_on_environments
from unshortcut.methods.baselines.slope_bias import fit_slope_bias
from unshortcut.methods.baselines.swad import fit_swad
from unshortcut.methods.baselines.xrm import fit_xrm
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
