import importlib
import inspect

import pytest

from benchmarks.results_table import format_rows
from benchmarks.runner import Measurement
from benchmarks.scenarios import SCENARIOS


def get_scenario(name):
    return next(scenario for scenario in SCENARIOS if scenario.name == name)


def test_scenarios_name_functions_that_accept_their_arguments():
    for scenario in SCENARIOS:
        for implementation in scenario.implementations:
            module_name, function_name = implementation.function.split(".")
            function = getattr(importlib.import_module(f"benchmarks.{module_name}"), function_name)
            arguments = {"metrics": scenario.metrics} | implementation.arguments
            assert inspect.signature(function).bind("directory", **arguments)


def test_format_rows_reports_the_ratio_the_target_and_the_agreement():
    values = {"recall@5": 0.5}
    reference_runs = [Measurement(1, values, 0), Measurement(3, values, 0)]
    rows = format_rows(get_scenario("otto"), [reference_runs, [Measurement(3, values, 0)]])
    assert list(rows) == [
        "| otto | receval | 2.00 (1.0–3.0) |  |  |  |",
        "|  | MLlib RankingEvaluator | 3.00 | 1.50 (1.00–3.00) | 2, missed | 1 agree |",
    ]


def test_format_rows_exits_if_a_value_differs():
    measurements = [[Measurement(1, {"clicks.recall@5": value}, 0)] for value in (0.5, 0.6)]
    with pytest.raises(SystemExit, match=r"clicks\.recall@5 is 0\.6 for MLlib RankingEvaluator, and 0\.5 for receval"):
        list(format_rows(get_scenario("otto"), measurements))
