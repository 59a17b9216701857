"""Run the benchmark scenarios, verify that the implementations agree, and print a Markdown table."""

import argparse

from benchmarks.results_table import HEADER, format_rows
from benchmarks.runner import ScenarioRunner
from benchmarks.scenarios import SCENARIOS


def parse_arguments():
    names = ", ".join(scenario.name for scenario in SCENARIOS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=f"by default all of: {names}")
    parser.add_argument("--repeats", type=int, default=3, help="the minimum number of timed runs")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of users")
    parser.add_argument("--seed", type=int, default=0, help="seeds the synthetic data")
    parser.add_argument("--oldest", action="store_true", help="on Spark 3.5, with the implementations that run there")
    return parser.parse_args()


def main():
    options = parse_arguments()
    scenarios_by_name = {scenario.name: scenario for scenario in SCENARIOS}
    runner = ScenarioRunner(options.repeats, options.scale, options.seed, use_oldest_spark=options.oldest)
    print(HEADER)
    try:
        for name in options.scenarios or scenarios_by_name:
            scenario = scenarios_by_name[name]
            if options.oldest:
                scenario = scenario.filter_for_oldest_spark()
            for row in format_rows(scenario, runner.run_scenario(scenario)):
                print(row, flush=True)
    finally:
        runner.close()


if __name__ == "__main__":
    main()
