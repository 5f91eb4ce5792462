"""Runs trials side by side, and sums them up."""

import argparse
import gc
import json
import os
import resource
import shutil
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import campaign
from campaign.sandbox import fork_in_sandbox
from campaign.script import draw_script
from campaign.trial import Trial
from harness import DEADLINE

ALL = "all trials"
WRONG = "WRONG"
OUTCOMES = ("no run", "clean", "lossy", "failed", WRONG)


def start_trial(seed, folder):
    def work():
        with (folder / "judge.out").open("w") as output:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(output.fileno(), stream.fileno())
        trial = Trial(draw_script(seed), folder)
        try:
            trial.carry_out()
        except Exception as error:
            trial.complaints.append(f"the trial broke off: {error!r}")
            raise
        finally:
            if trial.complaints:
                shutil.copytree(folder / "runs", folder / "kept", ignore=shutil.ignore_patterns("somebody*"))
            result = {"faults": trial.applied, "verdicts": trial.verdicts(), "complaints": trial.complaints}
            result |= {"outcome": trial.outcome, "longest_stop": trial.longest_stop, "why": trial.first_failure()}
            (folder / "result.json").write_text(json.dumps(result, indent=1))

    (folder / "runs").mkdir(parents=True)
    return fork_in_sandbox(work, folder / "runs", 5 * DEADLINE)


def results(seeds, jobs, root):
    """Gives each trial's seed, folder, seconds and result as it ends."""
    waiting, going = list(reversed(seeds)), {}
    while waiting or going:
        while waiting and len(going) < jobs:
            seed = waiting.pop()
            folder = Path(tempfile.mkdtemp(prefix=f"seed{seed}-", dir=root))
            going[start_trial(seed, folder)] = (seed, folder, time.monotonic())
        seed, folder, began = going.pop(os.wait()[0])
        result = {"faults": [], "verdicts": [], "complaints": ["the trial gave no result"], "longest_stop": 0}
        if (folder / "result.json").exists():
            result = json.loads((folder / "result.json").read_text())
        yield seed, folder, time.monotonic() - began, result


def print_tally(tally):
    """Trials by the faults that they had, and by the worst verdict of the runs that those could reach."""
    print(f"\n{'':28}", *(f"{outcome:>7}" for outcome in OUTCOMES))
    for kind in sorted(tally, key=lambda kind: (kind == ALL, kind)):
        print(f"{kind:28}", *(f"{tally[kind][outcome]:7}" for outcome in OUTCOMES))


def main():
    parser = argparse.ArgumentParser(
        "campaign", description=campaign.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, nargs="+", help="These, and not a range.")
    parser.add_argument("--jobs", type=int, default=4 * os.cpu_count(), help="How many trials go on at once.")
    parser.add_argument("--folder", type=Path, default=tempfile.gettempdir(), help="Where failed trials stay.")
    given = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("it needs root, for the namespaces of its trials")
    seeds = given.seeds or range(given.first_seed, given.first_seed + given.trials)
    gc.freeze()  # Or each fork would copy all that is loaded.
    given.folder.mkdir(parents=True, exist_ok=True)

    tally, verdicts, failed, longest_stop = defaultdict(Counter), Counter(), [], 0
    for seed, folder, seconds, result in results(seeds, given.jobs, given.folder.absolute()):
        for kind in [*set(result["faults"] or ["no fault"]), ALL]:
            tally[kind][WRONG if result["complaints"] else result["outcome"]] += 1
        verdicts.update(result["verdicts"])
        longest_stop = max(longest_stop, result["longest_stop"])
        story = f"{', '.join(result['faults']) or 'no fault'} -> {' '.join(result['verdicts'])}"
        story += f" ({result['why']})" if result.get("why") else ""
        title = f"seed {seed}: {WRONG if result['complaints'] else 'ok'} in {seconds:.0f} s: {story}"
        print(title, *result["complaints"], sep="\n  ", flush=True)
        if result["complaints"]:
            failed.append(seed)
            print(f"  It is kept in {folder}. To replay it: python -m campaign --seeds {seed}", flush=True)
        else:
            shutil.rmtree(folder)
    print_tally(tally)
    cost = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(f"\nRuns: {', '.join(f'{count} {status}' for status, count in sorted(verdicts.items()))}.")
    print(f"The longest stop took {longest_stop:.1f} s, and a trial {cost / len(seeds):.1f} core-seconds on average.")
    print(f"{len(seeds)} trials, {len(failed)} went wrong{f': {sorted(failed)}' if failed else ''}.")
    return 1 if failed else 0


sys.exit(main())
