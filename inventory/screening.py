"""Which buildings an engineer should look at for a soft story. Nothing here is ever imputed."""

import numpy as np
import pandas as pd

from muntin.inventory.vision import Seen

STATUSES = ("inspect", "not_assessed", "not_flagged")


def screen(buildings: pd.DataFrame, pictures: pd.DataFrame, seen: Seen) -> pd.DataFrame:
    """A row for each building, the most urgent first. A record can raise a flag, but only a picture can clear one."""
    table = buildings.reindex(columns=["id", "address", "lon", "lat", "retrofit"]).set_index("id")
    about = buildings.reindex(columns=["soft_story", "soft_story_source"]).set_axis(table.index)
    listed = about["soft_story"].eq("yes") & about["soft_story_source"].eq("record")
    answers = seen.answers.reindex(index=table.index, columns=["usable", "probability", "flagged"])
    street = (
        pictures[pictures["kind"] == "street"]
        .sort_values("date", kind="stable")
        .drop_duplicates("building", keep="last")
    )
    street = street.set_index("building").reindex(table.index).fillna("")
    usable = answers["usable"].eq(True)
    cases = [
        (listed, "inspect", "a record lists it as soft-story"),
        (usable & answers["flagged"].eq(True), "inspect", "its picture scores at or above the screening threshold"),
        (usable, "not_flagged", "its picture scores below the screening threshold"),
        (
            street["file"] == "",
            "not_assessed",
            "no street picture: " + street["problem"].replace("", "none was asked for"),
        ),
        (answers["usable"].eq(False), "not_assessed", "its picture is unlike those that the model learnt from"),
    ]
    conditions = [case[0] for case in cases]
    table["status"] = np.select(conditions, [case[1] for case in cases], "not_assessed")
    no_answer = "its picture cannot be used" if seen.report["used"] else f"no model: {seen.report['why']}"
    table["reason"] = np.select(conditions, [case[2] for case in cases], no_answer)
    table["probability"] = answers["probability"].astype(float).where(usable)
    table["picture"], table["picture_date"] = ("pictures/" + street["file"]).where(street["file"] != ""), street["date"]
    order = pd.DataFrame(
        {"status": table["status"].map(STATUSES.index), "unlisted": ~listed, "chance": -table["probability"]}
    )
    table = table.loc[order.sort_values(list(order), kind="stable").index].reset_index()
    columns = ["id", "status", "probability", "reason", "retrofit", "address", "lon", "lat", "picture", "picture_date"]
    return table[columns].set_axis(pd.RangeIndex(1, len(table) + 1, name="rank")).reset_index()
