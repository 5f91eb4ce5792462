"""Runs trials side by side, and sums them up."""

import argparse
import json
import os
import resource
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import campaign
from campaign.sandbox import fork_in_sandbox
from campaign.script import draw_script
from campaign.trial import Trial
from harness import DEADLINE


def start_trial(seed, folder):
    def work():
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
        result = {"faults": [], "verdicts": [], "complaints": ["the trial gave no result"]}
        if (folder / "result.json").exists():
            result = json.loads((folder / "result.json").read_text())
        yield seed, folder, time.monotonic() - began, result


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
    given.folder.mkdir(parents=True, exist_ok=True)

    faults, verdicts, failed, longest = Counter(), Counter(), [], 0
    for seed, folder, seconds, result in results(seeds, given.jobs, given.folder.absolute()):
        faults.update(result["faults"] or ["none"])
        verdicts.update(result["verdicts"])
        longest = max(longest, seconds)
        outcome = "FAILED" if result["complaints"] else "ok"
        story = f"{', '.join(result['faults']) or 'no fault'} -> {' '.join(result['verdicts'])}"
        print(f"seed {seed}: {outcome} in {seconds:.0f} s: {story}", *result["complaints"], sep="\n  ", flush=True)
        if result["complaints"]:
            failed.append(seed)
            print(f"  It is kept in {folder}. To replay it: python -m campaign --seeds {seed}", flush=True)
        else:
            shutil.rmtree(folder)
    cost = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(f"\n{len(seeds)} trials, {len(failed)} failed {sorted(failed)}.")
    print(f"The longest took {longest:.0f} s, and each {cost / len(seeds):.1f} core-seconds on average.")
    for title, counts in (("Faults", faults), ("Runs", verdicts)):
        print(f"{title}:", *(f"{count:6} {kind}" for kind, count in sorted(counts.items())), sep="\n")
    return 1 if failed else 0


sys.exit(main())
