import pytest

from cohortreg.evaluation.status import concerns

GOOD = {
    "overlap": 1,
    "deformation_mm": 1,
    "anatomy_mm": 180,
    "jacobian_min": 1,
    "match_mirrored": 0,
}


@pytest.mark.parametrize(
    ("linear", "deformed", "reason"),
    [(0.7, 0.5, "worse"), (0.45, 0.25, "worse"), (0.7, 0.65, ""), (0.2, 0.1, "does not match")],
)
def test_a_deformation_that_spoils_a_good_match_is_named(linear, deformed, reason):
    found = concerns(
        "T2", GOOD | {"match_linear": linear, "match_refitted": linear, "match": deformed}
    )
    assert [reason in concern for concern in found] == [True] * bool(reason)


def test_a_lost_linear_stage_is_not_taken_for_a_flip():
    lost = GOOD | {"match": 0.05, "match_linear": 0.02, "match_mirrored": 0.3}
    assert "use a linear stage" in concerns("T2", lost | {"match_refitted": 0.55})[0]
    assert "left and right" in concerns("T2", lost | {"match_refitted": 0.1})[0]
