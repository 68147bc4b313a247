"""Runs a range of seeds on `dorsal serve`, goes on after a fault, and groups the faults at the end."""

import argparse
import sys
from collections import Counter, defaultdict

from judge.engines import embedded
from judge.tables import generate_tables
from judge.trial import STATEMENTS_PER_SEED, Case, Trial, parse_range
from judge.verdicts import Result


class Tally:
    def __init__(self) -> None:
        self.results: Counter[Result] = Counter()
        self.groups: dict[str, list[str]] = defaultdict(list)

    def add(self, trial: Trial, case: Case) -> None:
        """Print every wrong answer, and the first refusal of each group."""
        self.results[case.verdict.result] += 1
        if not case.verdict.is_fault:
            return
        if case.verdict.symptom not in self.groups:
            case = trial.shrunk(case)
            print(case, end="\n\n", flush=True)
        self.groups[_group(case)].append(f"{case.seed}/{case.number}")

    def __str__(self) -> str:
        groups = sorted(self.groups.items(), key=lambda item: -len(item[1]))
        lines = [f"{len(at):6} {group} (seed/statement {', '.join(at[:3])})" for group, at in groups]
        compared = self.results.total() - self.results[Result.UNJUDGED] - self.results[Result.EXCUSED]
        counts = ", ".join(f"{result} {self.results[result]}" for result in Result)
        return "\n".join([*lines, f"Compared {compared} of {self.results.total()} statements: {counts}"])


def _group(case: Case) -> str:
    """Refusals are alike if their messages are, and wrong answers if they shrink to the same forms."""
    if case.verdict.result != Result.WRONG:
        return case.verdict.symptom
    forms = {node.dorsal for node in case.statement.sql.walk() if node.kind and node.parts}
    return f"{case.verdict.result} with {'; '.join(sorted(forms)) or 'bare columns'}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m judge", description=__doc__)
    parser.add_argument("--seeds", type=parse_range, required=True, help="such as 7 or 0..500")
    parser.add_argument(
        "--statements", type=parse_range, default=range(STATEMENTS_PER_SEED), help="of each seed, such as 42"
    )
    parser.add_argument("--exchanges", action="store_true", help="use an exchange wherever one is possible")
    arguments = parser.parse_args()

    tally = Tally()
    try:
        for seed in arguments.seeds:
            print(f"seed {seed}, with {len(tally.groups)} groups of faults so far", file=sys.stderr)
            tables = generate_tables(seed)
            with embedded(tables, arguments.exchanges) as dorsal:
                trial = Trial(seed, tables, dorsal)
                for number in arguments.statements:
                    tally.add(trial, trial.run(number))
    finally:
        print(tally)
    return 1 if tally.groups else 0


if __name__ == "__main__":
    sys.exit(main())
