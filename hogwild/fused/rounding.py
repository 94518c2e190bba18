"""Which of the two sets of bfloat16 products this processor gets, and the room that they need."""

from hogwild.fused import amx, bfloat16
from hogwild.fused.bfloat16 import Pairs
from hogwild.fused.lanes import LANES, aligned_zeros, padded

ROWS = LANES if amx.PRESENT else bfloat16.TILE  # a batch must be a multiple of it
rounded_product = amx.tiled_product if amx.PRESENT else bfloat16.rounded_product
add_rounded_outer_products = (
    amx.add_tiled_outer_products if amx.PRESENT else bfloat16.add_rounded_outer_products
)


def is_faster() -> bool:
    return amx.PRESENT or bfloat16.is_faster()


def room_for_factors(batch: int, widest: int) -> Pairs:
    """Empty where the products have to stay in float32. Call it in the process that will multiply."""
    longest = padded(max(batch, widest))
    if not amx.PRESENT:
        return aligned_zeros(batch, padded(widest)), aligned_zeros(longest, LANES)
    side = longest if batch and amx.permitted() else 0
    return aligned_zeros(side, side), aligned_zeros(side, side)
