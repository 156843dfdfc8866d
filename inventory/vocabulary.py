"""The attributes of an inventory, the column names that mean them, and their units."""

import re
from dataclasses import dataclass

LENGTHS = {"m": 1.0, "ft": 0.3048}
AREAS = {"m2": 1.0, "ft2": 0.3048**2}
SPELLINGS = {
    "ft2": "ft2|sqft|sqfeet|squarefeet|squarefootage|squarefoot|sf",
    "m2": "m2|sqm|squaremetres|squaremeters",
    "ft": "ft|feet",
    "m": "m|metres|meters",
}


@dataclass(frozen=True)
class Attribute:
    """Names are compared by their letters and digits alone, without a unit.

    Attributes:
        kind: `text`, `class` or `number`.
        names: Columns that mean this attribute.
        maybe: Columns that might, and are used only if the config says so.
        units: Each unit's size in the inventory's, which is the first.
        adds_up: Whether a building's value is the sum of its flats'.
        tolerance: Sources that differ by less than this share do not conflict.
    """

    kind: str
    names: str
    maybe: str = ""
    units: dict[str, float] | None = None
    adds_up: bool = False
    tolerance: float = 0.0


KEYS = {
    "id": Attribute("text", "buildingid bldgid id objectid fid"),
    "parcel": Attribute("text", "parcel parcelnumber parcelno parcelnum parcelid apn pin folio folioid"),
    "address": Attribute(
        "text", "address siteaddress situsaddress situs propertyaddress streetaddress fulladdress addr"
    ),
    "street_number": Attribute("text", "streetnumber streetno streetnum housenumber houseno"),
    "street_direction": Attribute("text", "streetdirection streetdir"),
    "street": Attribute("text", "street streetname"),
    "street_suffix": Attribute("text", "streetsuffix streettype"),
    "unit": Attribute("text", "unit unitnumber unitno streetunit apt"),
    "city": Attribute("text", "city sitecity situscity town municipality"),
    "state": Attribute("text", "state sitestate situsstate"),
    "zip": Attribute("text", "zip zipcode sitezip situszip postcode postalcode"),
}
"""What tells which building a row is about."""

VALUES = {
    "year_built": Attribute(
        "number",
        "yearbuilt yrbuilt yrblt yearblt actualyearbuilt actyrblt year built erabuilt "
        "constructionyear yearofconstruction",
        "effectiveyearbuilt effyrblt effyearbuilt effectiveyear effyear",
    ),
    "stories": Attribute(
        "number",
        "stories storeys story floors levels nfloors numfloors numstories numstory nstories nostories maxstories "
        "numberofstories numberofstoreys numberoffloors buildinglevels",
        tolerance=0.15,
    ),
    "height": Attribute("number", "height buildingheight bldgheight roofheight", units=LENGTHS, tolerance=0.2),
    "plan_area": Attribute(
        "number", "planarea footprintarea footprint fparea fpareas groundarea", units=AREAS, tolerance=0.3
    ),
    "floor_area": Attribute(
        "number",
        "floorarea grossarea grossfloorarea gfa buildingarea bldgarea livingarea living building bldg totalarea",
        "area actualarea effectivearea heatedarea",
        AREAS,
        adds_up=True,
        tolerance=0.3,
    ),
    "dwellings": Attribute("number", "dwellings units residentialunits numunits numberofunits unitsres", adds_up=True),
    "occupancy": Attribute(
        "class", "occupancy occupancyclass occtype use usetype usecode landuse bldgusetype buildinguse propertyuse"
    ),
    "structure": Attribute("class", "structure structuretype constype constructiontype structuralsystem"),
    "material": Attribute(
        "class", "material wallmaterial exteriormaterial exteriorwall extwall exterior cladding siding"
    ),
    "roof_shape": Attribute("class", "roofshape roofform roof", "rooftype"),
    "replacement_cost": Attribute(
        "number",
        "replacementcost replacementvalue replacementcostnew",
        "repaircost valstruct",
        adds_up=True,
        tolerance=0.3,
    ),
    "assessed_value": Attribute(
        "number", "assessedvalue assessed assessedvaluation estimatedvalue appraisedvalue", adds_up=True, tolerance=0.3
    ),
    "soft_story": Attribute("class", "softstory softstorey"),
    "retrofit": Attribute("text", "retrofit retrofitted retrofitstatus"),
}
"""What the inventory says of a building. Each value has a source."""

ATTRIBUTES = KEYS | VALUES
NEVER_FILLED = ("soft_story", "retrofit")
ZERO_IS_UNKNOWN = ("year_built", "stories", "height", "plan_area", "floor_area", "replacement_cost", "assessed_value")


def squash(name: str) -> str:
    """A column's name as it is compared."""
    return re.sub(r"[\W_]", "", name.lower().replace("#", "no").replace("²", "2"))


def split_unit(name: str, attribute: Attribute) -> tuple[str, str | None]:
    """A squashed name without the unit that it states, and that unit. `Area (sq ft)` is `area` and `ft2`."""
    for unit in attribute.units or ():
        if found := re.fullmatch(rf"(?:{SPELLINGS[unit]})(.*)|(.*?)(?:{SPELLINGS[unit]})", squash(name)):
            rest = found[1] or found[2] or "area" * (attribute.units is AREAS)
            if rest in f"{attribute.names} {attribute.maybe}".split() or len(unit) > 2:
                return rest, unit
    return squash(name), None


def meaning(name: str) -> str | None:
    """The attribute that a column means, or may mean."""
    for key, attribute in ATTRIBUTES.items():
        if split_unit(name, attribute)[0] in f"{attribute.names} {attribute.maybe}".split():
            return key
    return None
