from cohortreg.evaluation.cohort import flag_outliers
from cohortreg.evaluation.outcome import Outcome


def flagged(*cohorts):
    outcomes = [
        Outcome(
            str(match),
            "joint",
            "ok",
            "",
            {"seconds": 1, "moving": {f"contrast {n}": {"diagnostics": {"match": match}}}},
        )
        for n, matches in enumerate(cohorts)
        for match in matches
    ]
    return [outcome.subject for outcome in flag_outliers(outcomes) if outcome.status == "check"]


def test_only_a_match_far_below_its_own_contrasts_is_flagged():
    sharp, blurry = [0.75, 0.78, 0.8, 0.76, 0.74, 0.79], [0.42, 0.45, 0.47, 0.44, 0.5, 0.46]
    assert flagged([*sharp, 0.41, 0.95], blurry) == ["0.41"]


def test_small_uniform_and_scattered_cohorts_raise_no_doubt():
    assert flagged([0.8, 0.8, 0.4], [0.8] * 9 + [0.79], [0.35, 0.45, 0.55, 0.65, 0.75, 0.85]) == []
