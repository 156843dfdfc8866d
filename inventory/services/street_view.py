"""Google Street View: find the camera for free, and then pay for one picture that faces the building."""

from muntin.inventory.config import Paid
from muntin.inventory.services.client import Client, Endpoint, Failed, Reply
from muntin.inventory.services.geocoders import google_reply
from muntin.inventory.services.imagery import SIDE, Imagery
from muntin.inventory.sight import FURTHEST, Shot, Sight


class StreetViewImagery(Imagery):
    def __init__(self, client: Client, settings: Paid, sight: Sight) -> None:
        self.endpoint = Endpoint(client, "street_view", settings, "?key")
        self.metadata = Endpoint(client, "street_view", settings, "?key", free=True)
        self.url, self.sight = f"{settings.url}/streetview", sight

    def shoot(self, row: int) -> Shot:
        def read(reply: Reply) -> tuple[str, float, float, str, str]:
            found = google_reply(self.metadata, reply, "no panorama near")
            if not {"pano_id", "location"} <= found.keys():
                raise Failed("street_view does not say where its camera stood")
            camera = float(found["location"]["lng"]), float(found["location"]["lat"])
            return found["pano_id"], *camera, found.get("date", ""), found.get("copyright", "© Google")

        lon, lat = self.sight.points[row]
        query = {
            "location": f"{lat:.7f},{lon:.7f}",
            "radius": round(FURTHEST + self.sight.reach(row) / 2),
            "source": "outdoor",
        }
        pano, lon, lat, date, credit = self.metadata.ask(f"{self.url}/metadata", read, query)
        aim = self.sight.aim(self.sight.camera(lon, lat), row)
        if not aim:
            raise Failed("street_view's nearest camera cannot see it")
        view = {"pano": pano, "heading": aim.heading, "fov": aim.fov, "pitch": aim.pitch, "size": f"{SIDE}x{SIDE}"}
        # A corrected number of storeys would change the pitch, and must not buy the picture again.
        name = f"{self.url} {pano} {aim.heading}"
        return Shot(self.endpoint.ask(self.url, self.read, view | {"return_error_code": "true"}, name), date, credit)
