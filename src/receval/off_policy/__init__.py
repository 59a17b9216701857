"""Off-policy evaluation: estimate the reward of target policies from an impression log.

1. `impression_log` opens the inputs, and `position_bias` finds the examination probabilities.
2. `aggregation` groups the rows by request, runs `kernel` on them, and sums its output by sampling unit.
3. `log_checks` and `assumptions` validate the `totals` of that pass.
4. `rows` turns the sums into per-user rows for `stats`, `tables` adjusts the results, and `summary` builds the run.
"""
