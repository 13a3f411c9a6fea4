"""Whether someone should look at a result, and why."""

from collections.abc import Mapping

# From worst to best, as reports list them.
STATUSES = ("failed", "check", "skipped", "ok")

LEAST_OVERLAP = 0.1
LEAST_MATCH = 0.31
# A mean deformation of this share of the anatomy can force a fair match on the wrong anatomy.
LARGE_DEFORMATION, LEAST_FORCED_MATCH = 0.02, 0.5
MIRROR_MARGIN = 0.05
# Of the linear stage's match. A network that is undertrained or misapplied keeps less.
LEAST_MATCH_KEPT = 0.8


def concerns(name: str, figures: Mapping[str, float]) -> list[str]:
    """Reasons, in plain words, to doubt the result for one moving scan."""
    overlap, match, deformation = (figures[k] for k in ("overlap", "match", "deformation_mm"))
    found = [f"the warp of {name} folds"] if figures["jacobian_min"] <= 0 else []
    if overlap < LEAST_OVERLAP:
        found.append(f"{name} covers only {overlap:.0%} of the reference")
    elif figures["match_mirrored"] > max(
        figures["match_linear"] + MIRROR_MARGIN, 0.7 * match, 0.15
    ):
        found.append(f"{name} fits better with left and right swapped; check its orientation")
    elif figures["match_linear"] > max(LEAST_MATCH, match / LEAST_MATCH_KEPT):
        found.append(
            f"deforming {name} made its match worse ({figures['match_linear']:.2f} to "
            f"{match:.2f}); use the joint or the linear method"
        )
    elif match < LEAST_MATCH:
        found.append(
            f"the detail of {name} does not match the reference ({match:.2f}, under "
            f"{LEAST_MATCH}); it may be misaligned, very noisy or from someone else"
        )
    elif deformation > LARGE_DEFORMATION * figures["anatomy_mm"] and match < LEAST_FORCED_MATCH:
        found.append(
            f"{name} was deformed by {deformation:.1f} mm on average and still matches only "
            f"fairly ({match:.2f}); it may be from someone else"
        )
    return found
