"""Whether someone should look at a result, and why."""

import itertools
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
# A loop is open if it misses by this share of the anatomy, and closing it raises the match so much.
LOOP_GAP, LOOP_GAIN = 0.02, 0.15


def concerns(
    name: str, figures: Mapping[str, float], least_match: float = LEAST_MATCH
) -> list[str]:
    """Reasons, in plain words, to doubt the result for one moving scan."""
    overlap, match, deformation = (figures[k] for k in ("overlap", "match", "deformation_mm"))
    found = [f"the warp of {name} folds"] if figures["jacobian_min"] <= 0 else []
    if overlap < LEAST_OVERLAP:
        found.append(f"{name} covers only {overlap:.0%} of the reference")
    elif figures["match_mirrored"] > max(
        figures["match_refitted"] + MIRROR_MARGIN, 0.7 * match, 0.15
    ):
        found.append(f"{name} fits better with left and right swapped; check its orientation")
    elif figures["match_refitted"] > max(
        figures["match_linear"], least_match, match / LEAST_MATCH_KEPT
    ):
        found.append(f"{name} fits far better once it is turned and shifted; use a linear stage")
    elif figures["match_linear"] > max(least_match, match / LEAST_MATCH_KEPT):
        found.append(
            f"deforming {name} made its match worse ({figures['match_linear']:.2f} to "
            f"{match:.2f}); use the joint or the linear method"
        )
    elif match < least_match:
        found.append(
            f"the detail of {name} does not match the reference ({match:.2f}, under "
            f"{least_match}); it may be misaligned, very noisy or from someone else"
        )
    elif deformation > LARGE_DEFORMATION * figures["anatomy_mm"] and match < LEAST_FORCED_MATCH:
        found.append(
            f"{name} was deformed by {deformation:.1f} mm on average and still matches only "
            f"fairly ({match:.2f}); it may be from someone else"
        )
    return found


def subject_concerns(
    diagnostics: Mapping[str, Mapping[str, float]], least_match: float = LEAST_MATCH
) -> list[str]:
    """Those of each moving scan, and those that only the scans together can raise."""
    found = [text for entry in diagnostics.items() for text in concerns(*entry, least_match)]
    links = [pair for pair in itertools.pairwise(diagnostics) if "loop_mm" in diagnostics[pair[0]]]
    for name, following in links:
        own = diagnostics[name]
        better = own["match_direct"] > max(own["match_loop"] + LOOP_GAIN, least_match)
        if better and own["loop_mm"] > LOOP_GAP * own["anatomy_mm"]:
            found.append(
                f"{name} and {following} fit each other {own['loop_mm']:.1f} mm from where the "
                "reference puts them; one of them is misplaced"
            )
    agreeing = links and all(diagnostics[name]["match_direct"] > least_match for name, _ in links)
    if agreeing and all(own["match"] < least_match for own in diagnostics.values()):
        found.append("the moving scans match each other, so the reference may be the one at fault")
    return found
