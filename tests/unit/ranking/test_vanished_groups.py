"""A gate does not pass for a model or an objective that a run no longer has."""

import pandas as pd

from tests.support.run_builder import Job, make_run


def test_gates_fail_for_a_model_or_objective_that_has_vanished():
    job = Job("mrr>0")

    def find_failed_groups(day, models, objectives):
        rows = pd.DataFrame(
            [(user, objective, 1.0 - user) for user in range(2) for objective in objectives],
            columns=["user", "objective", "mrr"],
        )
        run = make_run(dict.fromkeys(models, rows), "mrr", baseline="a")
        # The models come from a model column, so the settings do not show that one is gone.
        run.metadata.settings["predictions"] = {"": {"path": "predictions.csv"}}
        run = job.store_run(run, day)
        return {(gate.model, gate.objective) for gate in run.metadata.gates if gate.status == "failed"}

    assert find_failed_groups(1, "abc", "xy") == set()
    assert find_failed_groups(2, "ab", "x") == {("b", "y"), ("c", "x"), ("c", "y")}
    assert find_failed_groups(3, "a", "xy") == {(model, objective) for model in "bc" for objective in "xy"}
