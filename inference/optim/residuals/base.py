"""The interface of a residual block."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...common.arrays import FloatArray, IntArray
from ..layout import Layout
from ..parameters import ParameterValues
from ..schur import NormalEquations


@dataclass(frozen=True)
class Evaluation:
    cost: float
    """The sum of the squared whitened residuals, after any robust loss."""
    add_linearization: Callable[[NormalEquations], None]
    """Deferred, since a rejected step needs no Jacobians."""


class ResidualBlock(ABC):
    """All residuals of one type, evaluated as a batch."""

    @abstractmethod
    def evaluate(self, values: ParameterValues) -> Evaluation: ...


def evaluate_parameter_priors(
    layout: Layout, columns: IntArray, offsets: FloatArray, information: FloatArray | float
) -> Evaluation:
    """Independent Gaussian priors. `information` broadcasts against `columns`; constant parameters cost nothing."""
    is_free = columns < layout.column_count
    free_offsets, free_information = offsets[is_free], np.broadcast_to(information, columns.shape)[is_free]
    return Evaluation(
        float(free_information @ free_offsets**2),
        lambda equations: equations.add_parameter_priors(columns[is_free], free_offsets, free_information),
    )
