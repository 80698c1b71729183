import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from jaxrec.core.errors import UserError
from jaxrec.reporting.curves import MOST_POINTS, learning_curve, loss_curves
from jaxrec.reporting.sensitivity import sensitivity
from tests.reporting.made_up import make_run


def legend(figure):
    return [text.get_text() for text in figure.subfigs[0].legends[0].get_texts()]


def test_curve_is_the_mean_of_the_finished_seeds():
    run = make_run(seeds=4).stop([0], "failed").stop([1], "running")
    figure = learning_curve([run])
    [axes] = figure.axes
    expected = run.curves[run.curves["run"] >= 2].groupby("iteration")["reward"].mean()
    np.testing.assert_allclose(axes.lines[0].get_xydata(), expected.reset_index())
    assert len(axes.collections) == 1
    assert legend(figure) == ["hac, td=decomposed (2 seeds, 1 running, 1 failed)"]
    assert [text.get_text().split()[0] for text in axes.texts] == ["random", "popular", "constant", "oracle"]


def test_a_run_in_progress_is_drawn_as_far_as_every_seed_has_come():
    run = make_run(seeds=2).stop([0], "running", at=300).stop([1], "running", at=600)
    assert learning_curve([run]).axes[0].lines[0].get_xdata()[-1] == 300


def test_one_seed_has_no_band_and_other_metrics_no_references():
    [axes] = learning_curve([make_run(seeds=1)], "depth").axes
    assert (len(axes.lines), len(axes.collections)) == (1, 0)
    with pytest.raises(UserError, match="Did you mean 'depth'"):
        learning_curve([make_run()], "dept")


def test_long_logs_are_thinned_but_keep_their_ends():
    x = learning_curve([make_run(points=1001)]).axes[0].lines[0].get_xdata()
    assert len(x) <= MOST_POINTS
    assert (x[0], x[-1]) == (0, 1000)


def test_environments_do_not_share_axes():
    figure = learning_curve([make_run(), make_run(references={"oracle": 19.0})])
    assert [axes.texts[-1].get_text() for axes in figure.axes] == ["oracle 14.0", "oracle 19.0"]


def test_the_band_of_a_share_stays_within_its_range():
    run = make_run(seeds=2)
    run.curves["ctr"] = 0.6 + 0.3 * run.curves["run"]
    [band] = learning_curve([run], "ctr").axes[0].collections
    assert set(band.get_paths()[0].vertices[:, 1]) == {0, 1}


def test_dollar_signs_are_not_mathematics():
    text = r"$\nosuch$"
    run = make_run(text, {f"agent.{text}": [text, "b"]}, settings={"env": text})
    run.results[text] = run.curves[text] = run.metrics[text] = 1.0
    for figure in (learning_curve([run], text), loss_curves([run]), sensitivity(run, text)):
        svg = io.BytesIO()
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            figure.savefig(svg, format="svg")
        assert text in ElementTree.fromstring(svg.getvalue()).itertext()


def test_only_logged_losses_get_a_panel():
    run = make_run()
    names = [axes.get_ylabel() for axes in loss_curves([run]).axes]
    assert names == ["train_reward", "train_depth", "loss_critic"]
    run.metrics = run.metrics.iloc[:0]
    assert loss_curves([run]) is None


def test_sensitivity_suits_its_axis_to_the_values():
    run = make_run(grid={"agent.td": ["standard", "decomposed", ""], "agent.sigma": np.logspace(-3, 0, 9)})
    td, sigma = sensitivity(run).axes
    assert [label.get_text() for label in td.get_xticklabels()] == ["standard", "decomposed"]
    assert sigma.get_xscale() == "log"
    with pytest.raises(UserError, match="not a sweep"):
        sensitivity(make_run())
