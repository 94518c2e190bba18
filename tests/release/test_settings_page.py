import runpy
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/make_settings_page.py"


def test_the_manuals_tables_of_settings_are_the_codes():
    script = runpy.run_path(str(SCRIPT))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), f"Run {SCRIPT.name}."
