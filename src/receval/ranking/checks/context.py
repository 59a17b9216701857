"""The inputs and sums that the data checks read."""

from __future__ import annotations

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from receval.config.ranking import RankingSettings
from receval.inputs.input import Inputs
from receval.lists.anomalies import ListCounter
from receval.ranking.filters import is_model
from receval.ranking.kernel.counters import DiagnosticCounter
from receval.ranking.plan import RankingPlan
from receval.ranking.sums import read_counter
from receval.schema.columns import Columns
from receval.schema.quality_counters import QualityCounter
from receval.stats.keys import CounterSum, SumKey
from receval.stats.spec import AggregationSpec
from receval.stats.sums import SufficientStatistics

Counter = QualityCounter | DiagnosticCounter | ListCounter

# Data with fewer users or items than this may be a toy example, in which any pattern is plausible.
MIN_REALISTIC_COUNT = 20


@dataclass(frozen=True)
class DataCheckContext:
    """The per-user `rows` of the main pass, with their `statistics` and the inputs that they came from."""

    inputs: Inputs
    plan: RankingPlan
    spec: AggregationSpec
    rows: DataFrame
    statistics: SufficientStatistics
    # Whether an objective may be missing from either side, as the drop-in functions promise.
    lenient: bool = False

    @property
    def settings(self) -> RankingSettings:
        return self.plan.settings

    def get_total(self, model: str | None, key: SumKey) -> int:
        """Return the sum `key` over all of the model's rows. Raise KeyError if it was not summed."""
        return self.statistics.get_model_count(model, key)

    def get_count(self, model: str | None, counter: Counter) -> int:
        """Return the model's value of `counter`, which is 0 if the kernel omits it as impossible for these inputs."""
        if not isinstance(counter, Counter):
            raise TypeError(f"counter must be a member of a counter enum, and {counter!r} is not.")
        key = CounterSum(counter)
        return self.get_total(model, key) if key in self.statistics else 0

    def describe_example(self, model: str | None, counter: Counter) -> str:
        """Query the first user for whom `counter` is positive, and return a phrase that names that user."""
        affected_rows = self.rows.where(is_model(model) & (F.expr(read_counter(counter)) > 0))
        cases = affected_rows.selectExpr("string(user) as user", Columns.OBJECTIVE)
        example = cases.orderBy(Columns.USER, Columns.OBJECTIVE).first()
        assert example
        description = f"for example user {example.user[:80]}"
        if example.objective and Columns.OBJECTIVE in self.inputs.models[model]:
            description += f', objective "{example.objective}"'
        return description
