"""report.html: one self-contained page about a run, or several.

`run_files` reads a run's folder, `results` plays what is missing from it, and `groups` joins seeds.
From those come `tables`, `charts` and `episodes`, which `page` hands to the template.
"""
