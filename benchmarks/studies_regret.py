"""The manual's study of five agents on RiverSwim: ``python benchmarks/studies_regret.py``."""

import shutil
import tempfile
from pathlib import Path

from publishing import ROOT, Row, argument_parser, report

from sb3_explore.experiments.statistics import Estimate
from sb3_explore.experiments.study import Study

COLUMNS = {"Regret": "regret", "Value of the recommended policy": "value"}


def main() -> None:
    args = argument_parser(__doc__).parse_args()
    study = Study("Explore/RiverSwim-v0", ["ucbvi", "ucrl2", "psrl", "ids", "optql"], seeds=10, episodes=500)
    with tempfile.TemporaryDirectory() as folder:
        table = study.run(folder, verbose=False)
        if args.publish:
            shutil.copy(next(Path(folder).glob("*.png")), ROOT / "docs" / "img" / "study-regret.png")
    rows: list[Row] = [
        {"Agent": f"`{row['method']}`"}
        | {label: Estimate(row[name], row[f"{name}_low"], row[f"{name}_high"]) for label, name in COLUMNS.items()}
        for row in table.to_dict("records")
    ]
    report("studies_regret", rows, args.publish)


if __name__ == "__main__":
    main()
