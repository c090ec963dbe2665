"""Reproduces the papers' figures at the scales that the manual shows, and publishes their verdicts and pictures.

python benchmarks/reproductions.py 4.2 4.3
"""

import shutil
from pathlib import Path
from typing import Any

import torch as th
from publishing import ROOT, argument_parser, report

from sb3_explore.experiments.figures.coverage import AKBX_HALF, FITTED, RND
from sb3_explore.experiments.reproductions import reproduce

FOLDER = Path("results")
#: Each figure's scale, and the changes to it.
SHOWN: dict[str, tuple[str, dict[str, Any]]] = {
    "4.2": ("quick", {"episodes": 40_000}),
    "4.3": ("quick", {"episodes": 40_000}),
    "4.4": ("paper", {"seeds": 3}),
    "5.2": ("paper", {}),
    "5.3": ("paper", {}),
    "5.4": ("quick", {"seeds": 3}),
    "5.4-paper": ("paper", {"seeds": 1, "methods": ["RF-UCRL", "RF-Express", RND, AKBX_HALF, FITTED]}),
    "5.5": ("quick", {"seeds": 3}),
    "5.6": ("quick", {"seeds": 3}),
    "lower-bound": ("quick", {}),
    "sample-complexity": ("quick", {}),
    "planners": ("quick", {}),
    "width-vs-sampling": ("paper", {}),
}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("figures", nargs="+", choices=SHOWN)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    th.distributions.Distribution.set_default_validate_args(False)  # the same numbers, sooner
    for name in args.figures:
        scale, overrides = SHOWN[name]
        figure = name.removesuffix("-paper")
        verdicts = reproduce(figure, scale, FOLDER, overrides=overrides, n_jobs=args.jobs, progress=False)
        rows = [
            {"Claim": claim, "Verdict": "held" if held else "**not held**", "Evidence": evidence}
            for claim, held, evidence in verdicts
        ]
        report(f"figure_{name}", rows, args.publish)
        if args.publish:
            picture = max(FOLDER.glob(f"figures/{figure}-{scale}*.png"), key=lambda path: path.stat().st_mtime)
            shutil.copy(picture, ROOT / "docs" / "img" / f"figure-{name}.png")


if __name__ == "__main__":
    main()
