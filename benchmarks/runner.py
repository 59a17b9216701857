"""Time the implementations of a scenario in worker processes."""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

from benchmarks.scenarios import Environment
from benchmarks.worker import PROJECT_ROOT, Worker

DATA_ROOT = PROJECT_ROOT / ".bench"
WARM_UP_USER_COUNT = 2000
# A fast scenario is repeated for this long, because its first runs mostly measure JIT compilation.
MIN_TOTAL_SECONDS = 12
MAX_RUN_COUNT = 7
MEMORY_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Measurement:
    """One run of an implementation. `peak_memory_mb` is 0 if memory was not sampled."""

    seconds: float
    values: dict
    peak_memory_mb: float


class ScenarioRunner:
    """Runs scenarios, and keeps one warm worker for each environment."""

    def __init__(self, min_run_count, scale, seed, use_oldest_spark):
        self.min_run_count = min_run_count
        self.scale = scale
        self.seed = seed
        self.use_oldest_spark = use_oldest_spark
        self._workers = {}

    def run_scenario(self, scenario):
        """Warm up, run the implementations in turn, and return a list of measurements for each."""
        warm_up_scale = min(self.scale, WARM_UP_USER_COUNT / scenario.workload.user_count)
        for implementation in scenario.implementations:
            if not implementation.is_cold_start:
                self._measure_run(scenario, implementation, warm_up_scale)
        measurements = [[] for _ in scenario.implementations]
        for run_index in range(max(self.min_run_count, MAX_RUN_COUNT)):
            reference_seconds = sum(measurement.seconds for measurement in measurements[0])
            if run_index >= self.min_run_count and reference_seconds >= MIN_TOTAL_SECONDS:
                break
            for implementation, runs in zip(scenario.implementations, measurements, strict=True):
                runs.append(self._measure_run(scenario, implementation, self.scale))
        return measurements

    def close(self):
        for worker in self._workers.values():
            worker.close()

    def _measure_run(self, scenario, implementation, scale):
        workload = implementation.workload or scenario.workload
        data_directory = workload.with_scale(scale, self.seed).prepare_directory(DATA_ROOT)
        arguments = {"metrics": scenario.metrics} | implementation.arguments
        is_cold_start = implementation.is_cold_start
        samples_memory = is_cold_start or scenario.measures_memory

        start_time = time.perf_counter()
        get_worker = self._start_worker if is_cold_start else self._get_warm_worker
        worker = get_worker(implementation.environment)
        peak_memory_mb = 0
        with ThreadPoolExecutor() as pool:
            future = pool.submit(worker.call, implementation.function, data_directory, **arguments)
            while samples_memory and wait([future], MEMORY_POLL_SECONDS).not_done:
                peak_memory_mb = max(peak_memory_mb, worker.read_memory_mb(only_python=not is_cold_start))
        reply = future.result()
        seconds = reply["seconds"]
        if is_cold_start:
            if not implementation.starts_subprocess:
                seconds = time.perf_counter() - start_time
            worker.close()
        return Measurement(seconds, reply["values"], peak_memory_mb)

    def _get_warm_worker(self, environment):
        if environment not in self._workers:
            self._workers[environment] = self._start_worker(environment)
        return self._workers[environment]

    def _start_worker(self, environment):
        if environment is Environment.LOCAL:
            return Worker(".envs/peers-local")
        if environment is Environment.CONNECT:
            return Worker(".venv", BENCHMARK_CONNECT="1")
        return Worker(".envs/oldest" if self.use_oldest_spark else ".envs/peers-spark")
