"""Times `inventory impute` and `inventory build` from a cold start, with peak memory.

    python benchmarks/inventory_speed.py [king] [kriging] [million] [build]

`king` and `kriging` read $MUNTIN_DATA/gaps, and `kriging` needs `pip install pykrige`. The others make up their tables.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import CLI, timed

INVENTORY = [*CLI, "inventory"]
KING = Path(os.environ.get("MUNTIN_DATA", ""), "gaps", "king.random.csv")


def pykrige(out: str) -> None:
    """The same job: 32 neighbours in compiled code, and a variogram fitted to 3,000 buildings."""
    from pykrige.ok import OrdinaryKriging

    table = pd.read_csv(KING)
    x, y = table["lon"].to_numpy() * 111_320 * np.cos(np.radians(47.56)), table["lat"].to_numpy() * 111_320
    x = x + np.random.default_rng(0).normal(0, 0.5, len(x))  # Shared places make its system singular.
    for column in ("year", "stories", "area"):
        values = table[column].to_numpy()
        known, some = ~np.isnan(values), np.flatnonzero(~np.isnan(values))[::6]
        sill, reach, nugget = OrdinaryKriging(x[some], y[some], values[some], "exponential").variogram_model_parameters
        model = OrdinaryKriging(
            x[known], y[known], values[known], "exponential", {"psill": sill, "range": reach, "nugget": nugget}
        )
        table.loc[~known, column] = model.execute("points", x[~known], y[~known], n_closest_points=32, backend="C")[
            0
        ].data
    table.to_csv(out, index=False)


def made_up(count: int) -> pd.DataFrame:
    """Districts of 150 buildings, each of its own age and kind. A fifth of each column is hidden, half in blocks."""
    rng = np.random.default_rng(0)
    district = rng.integers(count // 150, size=count)
    places = rng.random((count // 150, 2))[district] * 40 * count**0.5 + rng.normal(0, 150, (count, 2))
    age, size = rng.normal(size=(2, count // 150))[:, district] + rng.normal(0, 0.5, (2, count))
    table = pd.DataFrame(
        {"lon": (-100 + places[:, 0] / 85_000).round(7), "lat": (40 + places[:, 1] / 111_000).round(7)}
    )
    table["year"], table["stories"] = (1965 + 18 * age).clip(1850, 2025).round(), np.ceil(np.exp(0.5 * size))
    table["area"] = (90 * table["stories"] * rng.lognormal(0.1 * age, 0.3)).round()
    kinds = np.array(["RES1", "RES3", "COM1", "COM4", "IND2", "EDU1"])
    table["occupancy"] = kinds[(size + rng.gumbel(0, 0.7, count)).clip(0, 5).astype(int)]
    block = pd.factorize((places // 400) @ (1, 1e6))[0]
    for column in table.columns[2:]:
        table[column] = table[column].mask((rng.random(count) < 0.1) | (rng.random(block.max() + 1) < 0.1)[block])
    return table


def main(jobs: list[str], scratch: Path) -> None:
    out = f"--out={scratch / 'filled.csv'}"
    if "king" in jobs:
        timed("King County", *INVENTORY, "impute", KING, "--columns=year,stories,area", out)
    if "kriging" in jobs:
        own = timed("kriging alone", *INVENTORY, "impute", KING, "--columns=year,stories,area", "--method=kriging", out)
        print(f"{timed('PyKrige', sys.executable, __file__, 'pykrige', scratch / 'peer.csv') / own:.1f}× Muntin's time")
        truth, hidden = pd.read_csv(KING.with_name("king.csv")), pd.read_csv(KING).isna()
        for name in ("filled.csv", "peer.csv"):
            errors = (pd.read_csv(scratch / name)[truth.columns] - truth).abs()[hidden].mean().dropna()
            print(" ", name, errors.round(3).to_dict())
    for job, counts in (("million", (10**5, 10**6)), ("build", (2 * 10**4, 2 * 10**5))):
        for count in counts * (job in jobs):
            made_up(count).to_csv(scratch / "town.csv", index=False)
            if job == "million":
                timed(
                    f"impute, {count:,}",
                    *INVENTORY,
                    "impute",
                    scratch / "town.csv",
                    "--columns=year,stories,area,occupancy",
                    out,
                )
            else:
                records = "records: [{path: town.csv, columns: {floor_area: area}, units: {floor_area: m2}}]"
                (scratch / "city.yaml").write_text(f"{records}\nhazus: {{seismic_zone: 4}}")
                timed(f"build, {count:,}", *INVENTORY, "build", scratch / "city.yaml", f"--out={scratch / str(count)}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["pykrige"]:
        pykrige(sys.argv[2])
    else:
        with tempfile.TemporaryDirectory() as folder:
            main(sys.argv[1:] or ["king", "kriging", "million", "build"], Path(folder))
