"""`mrf-prior`: `mrf`, with the learned costs of Glocker et al. 2009 in place of smoothness."""

from cohortreg.config.runs import Settings
from cohortreg.geometry.transforms import Spline
from cohortreg.methods.mrf import label_each
from cohortreg.methods.prior_mean import Placed
from cohortreg.progress import Progress
from cohortreg.solvers.group import Group


def register(group: Group, settings: Settings, progress: Progress) -> list[Spline]:
    placed = Placed.of(group, settings, progress)
    graphs = [prior.graphs for prior in placed.priors]
    return label_each(group, placed.linears, placed.lattices, settings.mrf_prior, graphs, progress)
