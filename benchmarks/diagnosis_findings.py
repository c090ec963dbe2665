"""How often diagnose names a planted trouble, and whether it finds fault with sound envs.

python -m benchmarks.diagnosis_findings --seeds 20 --steps 2000
"""

import argparse
import time

from sb3_explore import diagnose
from tests.diagnosis.planted import TROUBLES

SOUND = ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "FrozenLake-v1", "minigrid:MiniGrid-KeyCorridorS3R3-v0"]
OF_OBSERVATIONS = {"clock", "noise", "outlier", "space_mismatch"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--troubles", nargs="*", choices=TROUBLES, default=list(TROUBLES))
    parser.add_argument("--sound", nargs="*", default=SOUND, help="ids of envs whose observations are sound")
    parser.add_argument("--seeds", type=int, default=20, help="how many, from 100 up")
    parser.add_argument("--steps", type=int, help="instead of diagnose's default")
    args = parser.parse_args()
    seeds = range(100, 100 + args.seeds)
    for name in args.troubles:
        make, kind, coordinate = TROUBLES[name]
        runs = [diagnose(make(), args.steps, seed).findings for seed in seeds]
        expected = (kind, (coordinate,) if coordinate else ())
        named = sum(expected in [(each.kind, each.coordinates) for each in run] for run in runs)
        false = sum(any(each.kind in OF_OBSERVATIONS - {kind} for each in run) for run in runs)
        print(f"{name}: {kind} in {named} of {len(runs)}, a false finding in {false}", flush=True)
    for name in args.sound:
        start = time.process_time()
        runs = [diagnose(name, args.steps, seed).findings for seed in seeds]
        seconds, kinds = (time.process_time() - start) / len(runs), {each.kind for run in runs for each in run}
        false = sum(any(each.kind in OF_OBSERVATIONS for each in run) for run in runs)
        print(f"{name}: a false finding in {false} of {len(runs)}, {seconds:.1f} s a run;", *sorted(kinds), flush=True)


if __name__ == "__main__":
    main()
