"""Fills the tables in $MUNTIN_DATA/gaps through the command line, and compares the errors with its baselines.csv.

python benchmarks/inventory_gaps.py [--method blend|kriging|neural|neighbours|all]
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import CLI


def scores(folder: Path, table: str, gaps: str, columns: list[str], method: str) -> list[dict[str, object]]:
    source = folder / f"{table}.{gaps}.csv"
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "filled.csv")
        options = [f"--columns={','.join(columns)}", f"--method={method}", f"--out={out}"]
        subprocess.run([*CLI, "inventory", "impute", str(source), *options], check=True, stdout=subprocess.DEVNULL)
        filled, report = pd.read_csv(out), json.loads(out.with_suffix(".report.json").read_text())
    truth, given, rows = pd.read_csv(folder / f"{table}.csv"), pd.read_csv(source), []
    for column in columns:
        hidden = given[column].isna() & truth[column].notna()
        true, found = truth[column][hidden], filled[hidden]
        row = {"table": table, "gaps": gaps, "column": column, "expected": report[column]["expected_error"]}
        if f"{column}_low" in found:
            inside = true.between(found[f"{column}_low"], found[f"{column}_high"]).mean()
            rows.append(row | {"error": (found[column] - true).abs().mean(), "inside": inside})
        else:
            rows.append(row | {"error": (found[column] != true).mean()})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--method", default="blend")
    method, folder = parser.parse_args().method, Path(os.environ["MUNTIN_DATA"], "gaps")
    baselines = pd.read_csv(folder / "baselines.csv")
    groups = baselines.groupby(["table", "gaps"])["column"]
    found = pd.DataFrame(row for key, columns in groups for row in scores(folder, *key, list(columns), method))
    found = baselines.merge(found)
    found["of_brails"] = found["error"] / found["brails"]
    found["of_best"] = found["error"] / found[["knn10", "kriging", "boosting"]].min(axis=1)
    print(found.drop(columns=["brails", "knn10", "kriging", "boosting"]).round(3).to_string(index=False))
    means = np.exp(np.log(found[["of_brails", "of_best"]]).mean())
    print(f"Of BRAILS++'s error: {means['of_brails']:.3f}. Of the best baseline's: {means['of_best']:.3f}", end="")
    print(f", at worst {found['of_best'].max():.3f}")
    print("Inside the 90% intervals:", found.groupby("gaps")["inside"].agg(["min", "mean", "max"]).round(3), sep="\n")


if __name__ == "__main__":
    main()
