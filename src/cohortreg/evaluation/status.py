"""Whether someone should look at a result, and why."""

from collections.abc import Mapping

# From worst to best, as reports list them.
STATUSES = ("failed", "check", "skipped", "ok")

LEAST_OVERLAP = 0.1
LEAST_EDGES = 0.3
# Mean deformation, as a share of the anatomy's size.
MOST_DEFORMATION = 0.04


def concerns(name: str, figures: Mapping[str, float]) -> list[str]:
    """Reasons, in plain words, to doubt the result for one moving scan."""
    if figures["overlap"] < LEAST_OVERLAP:
        return [f"{name} covers only {figures['overlap']:.0%} of the reference"]
    found = []
    if figures["edges_after"] < LEAST_EDGES:
        found.append(
            f"the edges of {name} do not match the reference "
            f"({figures['edges_after']:.2f}, where {LEAST_EDGES} or more is usual)"
        )
    if figures["jacobian_min"] <= 0:
        found.append(f"the warp of {name} folds")
    if figures["deformation_mm"] > MOST_DEFORMATION * figures["anatomy_mm"]:
        found.append(f"{name} was deformed by {figures['deformation_mm']:.1f} mm on average")
    return found
