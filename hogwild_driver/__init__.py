"""What runs on a robot. `hogwild export` copies it out, so it needs only numpy, onnxruntime and Python 3.8.

Places are complex numbers, in metres: ahead + 1j * left in the base's frame, and x + 1j * y in any other.
"""

from hogwild_driver.scans import Mount, ScanError, ranges_at

__all__ = ["Mount", "ScanError", "ranges_at"]
