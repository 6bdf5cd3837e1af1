"""Count how often each diagnostic check fails: `python -m experiments.check_failures RUN ...`."""

import argparse
from collections import defaultdict
from pathlib import Path

from pipeline.artifacts.run_directory import RunDirectory


def format_failure_table(runs: list[RunDirectory]) -> str:
    """Return a Markdown table with a row per check, and one for any failed check."""
    runs_by_check: dict[str, list[str]] = defaultdict(list)
    failures_by_check: dict[str, list[str]] = defaultdict(list)
    for run in runs:
        results = {f"`{name}`": check.failed for name, check in run.load_checks().items()}
        for name, failed in {"any": any(results.values()), **results}.items():
            runs_by_check[name].append(run.root.name)
            if failed:
                failures_by_check[name].append(run.root.name)
    lines = ["| check | failures | failed runs |", "| --- | --- | --- |"]
    for name, run_names in runs_by_check.items():
        failed_runs = ", ".join(failures_by_check[name])
        lines.append(
            f"| {name} | {len(failures_by_check[name])} of {len(run_names)} | {failed_runs} |"
        )
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="runs that have been evaluated")
    print(format_failure_table([RunDirectory.open(root) for root in parser.parse_args().runs]))


if __name__ == "__main__":
    main()
