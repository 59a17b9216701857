import inspect

import pytest

import receval
from receval.config.off_policy import OffPolicySettings
from receval.off_policy.plan import plan_off_policy_run


def test_plan_off_policy_run_reports_all_problems_together():
    values = {
        "log": "x",
        "policies": {"a": "x"},
        "metrics": ["mrr"],
        "estimator": "ips",
        "position_bias": [1],
        "gates": ["mrr>0"],
    }
    message = r"(?s)4 problems.*metrics.*specify its kind.*no position bias.*only metric of a log is reward"
    with pytest.raises(receval.ConfigError, match=message):
        plan_off_policy_run(values)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"log": None}, "log: this setting is required"),
        ({"score_metric": "recall@20"}, "score_metric: this setting is for `evaluate`"),
        ({"clipping": 5}, "Did you mean clip"),
        ({"policies": {"logged": {"score": "s"}}}, "name of the logging policy"),
        ({"policies": {"a": {"score": "s", "probability": "p"}}}, "give one of"),
        ({"policies": {"a": {"score": "s"}}, "gates": ["b:reward>0"]}, "there is no policy b"),
        ({"policies": {"a": {"lists": "lists/{date}"}}}, "predictions a: .* needs the run's date"),
        ({"rewards": "click", "weights": {"order": 1}}, "`rewards` lacks order"),
        ({"position_bias": [1], "randomised": True}, "not both"),
        ({"statistics": {"test": "randomisation"}}, "Leave `test` out"),
        ({"gates": ["reward>=5%"]}, "reward is not a fraction"),
        ({"gates": ["quality.truth_items>0"]}, "requests_without_list"),
    ],
)
def test_plan_off_policy_run_names_the_cause_of_each_problem(settings, message):
    with pytest.raises(receval.ConfigError, match=message):
        plan_off_policy_run({"log": "x"} | settings)


def test_evaluate_logged_takes_and_describes_exactly_the_off_policy_settings():
    parameters = inspect.signature(receval.evaluate_logged).parameters
    assert set(parameters) == {*OffPolicySettings.model_fields, "unknown_settings"}
    assert [name for name in parameters if f"{name}: " not in receval.evaluate_logged.__doc__] == []


@pytest.mark.parametrize("name", [*OffPolicySettings.model_fields, "misspelled"])
def test_evaluate_logged_passes_each_keyword_to_validation(name):
    with pytest.raises(receval.ConfigError, match=rf"\b{name}[.:]"):
        receval.evaluate_logged(**{"log": "x", name: object()})
