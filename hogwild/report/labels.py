"""Numbers, metrics and settings in the words that the page shows."""

from typing import Any

TITLES = {
    "spl": "SPL",
    "soft_spl": "Soft SPL",
    "distance_to_goal": "Distance left (m)",
    "time_s": "Time (s)",
    "least_clearance_m": "Least clearance (m)",
    "reversals_per_s": "Turn reversals a second",
    "area_m2": "Area (m²)",
}


def metric_title(name: str) -> str:
    """A symbol such as d_T_30 stays as it is."""
    return name if name[1:2] == "_" else TITLES.get(name, name.replace("_", " ").capitalize())


def score_text(value: float) -> str:
    size = abs(value)
    return compact(value) if size >= 1e6 else f"{value:,.{3 if size < 10 else 1 if size < 1000 else 0}f}"


def compact(value: float, digits: int = 3) -> str:
    """1.5M, 20k, 0.25 or 3e-05."""
    value = float(f"{value:.{digits}g}")
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1000 * size:
            return f"{value / size:.{digits}g}{suffix}"
    return f"{value + 0:.{digits}g}"


def duration(seconds: float) -> str:
    unit, size = time_unit(seconds)
    return f"{seconds / size:.1f} {unit}"


def time_unit(seconds: float) -> tuple[str, float]:
    return ("s", 1) if seconds < 180 else ("min", 60) if seconds < 10_800 else ("h", 3600)


def setting_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(setting_text, value))
    return "unset" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def watched_title(settings: dict[str, Any]) -> str:
    usual: dict[str, Any] = {"seed": 0, "sim": {}, "eval_max_steps": settings.get("eval_max_steps")}
    usual |= {"backend": "builtin", "objectnav": {}, "eqa": {}}
    named = ("task", "scenes", "episodes")
    unusual = [f"{k} {setting_text(v)}" for k, v in settings.items() if k not in named and v != usual.get(k)]
    where = settings.get("scenes") or settings.get("task")
    return ", ".join([f"Watched on {where}", f"episodes {settings.get('episodes')}", *unusual])
