"""What each house draws for itself: its kind of building, and how untidy it is in each way."""

from dataclasses import dataclass
from random import Random

BUILDING_SHARES = {"home": 0.55, "offices": 0.22, "halls": 0.14, "maze": 0.09}

_CLEAN_CHANCE = {"home": 0.2, "offices": 0.12, "halls": 0.1, "maze": 0.35}
_SCAN_CHANCE = {"home": 0.5, "offices": 0.2, "halls": 0.15, "maze": 0.2}
_WARP_SHARES = {"home": (0.88, 0.12, 0.0)}
_LARGE_WARP_SHARES = (0.66, 0.18, 0.16)
_VERTICES = (150, 2600, 600)  # least, most and likeliest


@dataclass(frozen=True, kw_only=True)
class Mix:
    """Amounts are in vertices of the navigation mesh, since those are what a house costs in training."""

    building: str
    warp: str  # "none", "slant" or "bend"
    is_scan: bool  # blobby, and not made of a map's square cells
    passage_m: float
    ragged: float = 0.0
    legs: float = 0.0
    specks: float = 0.0
    furniture: float = 0.0
    barriers: float = 0.0
    slit_tries: int = 0

    @property
    def is_clean(self) -> bool:
        return not (self.ragged or self.legs or self.specks or self.furniture or self.barriers)


def draw_mix(random: Random) -> Mix:
    building = random.choices(list(BUILDING_SHARES), list(BUILDING_SHARES.values()))[0]
    warp = random.choices(("none", "slant", "bend"), _WARP_SHARES.get(building, _LARGE_WARP_SHARES))[0]
    is_scan = random.random() < _SCAN_CHANCE[building]
    # Most houses leave a way for an agent of radius 0.18 m, and all for one of 0.1 m.
    passage_m = random.uniform(0.27, 0.41) if random.random() < 0.3 else random.uniform(0.41, 0.5)
    if random.random() < _CLEAN_CHANCE[building]:
        return Mix(building=building, warp=warp, is_scan=False, passage_m=passage_m)
    usual = (1.3, 0.4, 0.25, 1.6, 0.45) if is_scan else (0.9, 1.0, 1.3, 0.8, 0.3)
    weights = [weight * random.expovariate(1.0) * (random.random() < 0.85) for weight in usual]
    per_weight = random.triangular(*_VERTICES) / (sum(weights) or 1.0)
    ragged, legs, specks, furniture, barriers = (weight * per_weight for weight in weights)
    return Mix(
        building=building,
        warp=warp,
        is_scan=is_scan,
        passage_m=passage_m,
        ragged=ragged,
        legs=legs,
        specks=specks,
        furniture=furniture,
        barriers=barriers,
        slit_tries=random.choice((0, 0, 4, 10)),
    )
