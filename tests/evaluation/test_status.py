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
    found = concerns("T2", GOOD | {"match_linear": linear, "match": deformed})
    assert [reason in concern for concern in found] == [True] * bool(reason)
