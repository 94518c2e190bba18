"""Whichever products with factors of 16 bits are the quickest on this processor."""

from typing import Any

from hogwild.fused import bfloat16, fixed_point
from hogwild.fused.bfloat16 import add_rounded_outer_products as _add_bfloat16_outer_products
from hogwild.fused.bfloat16 import rounded_product as _bfloat16_product
from hogwild.fused.fixed_point import add_fixed_outer_products, fixed_product

# It has no bfloat16, and four pipes for whole numbers. The gain has been measured on no other.
IS_FIXED_POINT = bfloat16.PROCESSOR == "znver3" and not bfloat16.is_faster()

Pairs = tuple[Any, ...]  # scratch memory for both rounded factors
ROWS_MULTIPLE = fixed_point.ROWS_MULTIPLE if IS_FIXED_POINT else bfloat16.ROWS_MULTIPLE
room_for_factors = fixed_point.room_for_factors if IS_FIXED_POINT else bfloat16.room_for_factors
rounded_product = fixed_product if IS_FIXED_POINT else _bfloat16_product
add_rounded_outer_products = add_fixed_outer_products if IS_FIXED_POINT else _add_bfloat16_outer_products


def is_faster() -> bool:
    return IS_FIXED_POINT or bfloat16.is_faster()
