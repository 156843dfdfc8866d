"""Prints the mean loss ratio of each building in an R2D table at 0.4 g. It runs in pelicun's own environment."""

import contextlib
import io
import json
import sys
import tempfile
from pathlib import Path

import pandas as pd
from pelicun.tools.DL_calculation import run_pelicun

losses = []
for building in pd.read_csv(sys.argv[1]).to_dict("records"):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
        method = {"DL_Method": "Hazus Earthquake - Buildings", "ground_failure": False, "lifeline_facility": True}
        about = building | {"units": {"force": "kips", "length": "ft", "time": "sec"}}
        asset = {
            "GeneralInformation": about,
            "assetType": "Buildings",
            "Applications": {"DL": {"ApplicationData": method}},
        }
        Path("1-AIM.json").write_text(json.dumps(asset))
        pd.DataFrame({"1-PGA-1-1": [0.4 * 32.174] * 400}).to_csv("response.csv")
        run_pelicun(
            "1-AIM.json", "response.csv", None, 400, "", None, ["csv"], detailed_results=False, coupled_edp=True
        )
        losses.append(pd.read_csv("DL_summary.csv").filter(like="repair_cost").iloc[:, 0].mean())
print(json.dumps(losses))
