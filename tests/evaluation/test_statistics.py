import numpy as np
import pytest
from scipy import stats

from cohortreg.evaluation.statistics import estimate, holm, signed_rank
from cohortreg.report.table import Table


def test_the_interval_is_that_of_scipys_t_test():
    values = np.random.default_rng(0).normal(3, 2, 9)
    found = estimate(values)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )
    assert np.isnan(estimate([1.0]).low)


def test_signed_ranks_and_holm_have_their_closed_forms():
    assert signed_rank([1, 2, 3, 4, 5, 6]) == pytest.approx(2 / 2**6)
    assert signed_rank([0, 0, 0]) == 1
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_text_stays_text_in_each_form_of_a_table(tmp_path):
    Table("100% <b>", [{"a_b": "=x|y", "c": -1.5}, {"d": r"\input{z}"}]).write(tmp_path / "t.1")
    tsv, markdown, latex = ((tmp_path / f"t.1.{kind}").read_text() for kind in ("tsv", "md", "tex"))
    assert tsv.splitlines()[1] == "'=x|y\t-1.5\t"
    assert r"100% \<b>" in markdown and r"| =x\|y | -1.5 |  |" in markdown
    assert r"100\% $<$b$>$" in latex and r"a\_b & c & d" in latex and r"\input" not in latex
