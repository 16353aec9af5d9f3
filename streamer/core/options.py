"""Types for components' options.

An option is a constructor argument written as `name: Annotated[type, "Help."] = default`.
Validation, `streamer list` and the reference page all come from that one line.
"""

from typing import Annotated

from annotated_types import Ge, Gt, Le

Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Fraction = Annotated[float, Ge(0), Le(1)]
Count = Annotated[int, Ge(1)]
Index = Annotated[int, Ge(0)]
Rate = Annotated[int, Ge(1), Le(768_000)]
