"""The tables that the command line prints."""

from jaxrec.cli import output
from tests.reporting.made_up import make_run


def test_click_rates_stay_percentages_and_settings_stay_apart(capsys):
    results = make_run(grid={"agent.gamma": [0.99991, 0.99992]}, seeds=2).results
    references = {f"{name}_ctr": 0.5 for name in ("random", "popular", "constant", "oracle")}
    output.evaluated(results.assign(ctr=[0.6, 0.9, 0.5, 0.5], **references), ["agent.gamma"], as_json=False)
    head, *rows = (line.split()[:5] for line in capsys.readouterr().out.splitlines()[-3:])
    assert head == ["agent.gamma", "iteration", "ctr", "low", "high"]
    assert rows == [["0.99991", "1000", "75", "0", "100"], ["0.99992", "1000", "50", "50", "50"]]
