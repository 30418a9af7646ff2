"""A batch of cameras whose rows have different models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...common.arrays import BoolArray, FloatArray, IntArray
from .base import CameraModel, Coordinates


@dataclass(frozen=True)
class MixedCameraModel(CameraModel):
    """Its parameters are the union of those of `models`. A row ignores the ones that its model lacks."""

    models: tuple[CameraModel, ...]
    model_indices: IntArray
    """For each row, an index into `models`."""

    @property
    def parameter_sigmas(self) -> Mapping[str, float]:
        return {name: sigma for model in self.models for name, sigma in model.parameter_sigmas.items()}

    def project(self, parameters: FloatArray, x: FloatArray, y: FloatArray) -> Coordinates:
        x, y = self._dispatch(parameters, lambda model, subset: model.project(subset, x, y))
        return x, y

    def unproject(self, parameters: FloatArray, x: FloatArray, y: FloatArray) -> Coordinates:
        x, y = self._dispatch(parameters, lambda model, subset: model.unproject(subset, x, y))
        return x, y

    def compute_projection_jacobian(self, parameters: FloatArray, x: FloatArray, y: FloatArray) -> FloatArray:
        return self._dispatch(parameters, lambda model, subset: model.compute_projection_jacobian(subset, x, y))

    def compute_parameter_jacobian(self, parameters: FloatArray, x: FloatArray, y: FloatArray, name: str) -> FloatArray:
        def compute_for_model(model: CameraModel, subset: FloatArray) -> FloatArray:
            if name not in model.parameter_sigmas:
                return np.zeros((2, *x.shape))
            return model.compute_parameter_jacobian(subset, x, y, name)

        return self._dispatch(parameters, compute_for_model)

    def is_invertible(self, parameters: FloatArray, radius: FloatArray) -> BoolArray:
        return self._dispatch(parameters, lambda model, subset: model.is_invertible(subset, radius))

    def is_pinhole(self, parameters: FloatArray) -> bool:
        return all(model.is_pinhole(parameters) for model in self.models)

    def select_rows(self, index: Any) -> CameraModel:
        return replace(self, model_indices=self.model_indices[index])

    def _dispatch(self, parameters: FloatArray, evaluate: Callable[[CameraModel, FloatArray], Any]) -> NDArray[Any]:
        names = self.parameter_names
        results = [
            np.asarray(evaluate(model, parameters[..., [names.index(name) for name in model.parameter_names]]))
            for model in self.models
        ]
        return np.choose(self.model_indices, results)
