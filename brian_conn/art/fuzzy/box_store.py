"""The categories of Fuzzy ART as boxes: the template of [lower, upper] is (lower, 1 - upper)."""

from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .patterns import Floats

#: Rows are padded with zeros to a multiple of one 256-bit vector of bytes.
PADDING = 32
#: The number of partial sums in `sum_rows` and in the kernel.
LANE_COUNT = 16
QUANTIZATION_SCALE = 255
#: Keeps a multiple of 1/255 from being rounded outward because of its own rounding error.
QUANTIZATION_MARGIN = 1e-6
_INITIAL_CAPACITY = 64


class BoxStore:
    """`count` categories. `update_count` counts the changes made by learning.

    `boxes` is (category, lower or upper, feature), and `quantized_boxes` the same rounded outward
    to bytes. `sizes` caches |w|.
    """

    def __init__(self, feature_count: int, capacity: int = _INITIAL_CAPACITY) -> None:
        self.feature_count = feature_count
        self.boxes = np.zeros((capacity, 2, -(-feature_count // PADDING) * PADDING))
        self.quantized_boxes = np.zeros(self.boxes.shape, np.uint8)
        self.sizes, self.class_ids = np.zeros(capacity), np.zeros(capacity, np.int64)
        self.count = self.update_count = 0

    @classmethod
    def from_arrays(cls, boxes: Floats, class_ids: NDArray[np.int64]) -> BoxStore:
        store = cls(boxes.shape[2], capacity=len(boxes))
        store.count, store.class_ids[:] = len(boxes), class_ids
        store.boxes[:, :, : store.feature_count] = boxes
        store.refresh_cache(slice(None))
        return store

    def to_arrays(self) -> dict[str, Any]:
        boxes = self.boxes[: self.count, :, : self.feature_count]
        return {"boxes": boxes.copy(), "class_ids": self.class_ids[: self.count].copy()}

    def copy(self) -> BoxStore:
        return deepcopy(self)

    def ensure_capacity(self) -> None:
        """Double the capacity if no further category fits."""
        if self.count == len(self.sizes):
            arrays = {}
            for name in ("boxes", "quantized_boxes", "sizes", "class_ids"):
                array = getattr(self, name)
                arrays[name] = np.zeros((2 * self.count, *array.shape[1:]), array.dtype)
                arrays[name][: self.count] = array
            vars(self).update(arrays)

    def refresh_cache(self, categories: int | slice) -> None:
        """Recompute `sizes` and `quantized_boxes` from `boxes`."""
        lower, upper = self.boxes[categories, 0], self.boxes[categories, 1]
        self.sizes[categories] = self.feature_count - sum_rows(upper - lower)
        scale, margin = QUANTIZATION_SCALE, QUANTIZATION_MARGIN
        self.quantized_boxes[categories, 0] = np.floor(lower * scale + margin)
        self.quantized_boxes[categories, 1] = np.ceil(upper * scale - margin)

    def pad_pattern(self, pattern: Floats) -> Floats:
        return np.pad(pattern, (0, self.boxes.shape[2] - self.feature_count))

    def get_templates(self, categories: Any) -> Floats:
        boxes = self.boxes[: self.count, :, : self.feature_count][categories]
        return np.hstack([boxes[:, 0], 1 - boxes[:, 1]])


def sum_rows(values: Floats) -> Any:
    """Sum the last axis in the kernel's order, so that both round identically."""
    shape = (*values.shape[:-1], values.shape[-1] // LANE_COUNT, LANE_COUNT)
    lanes = values.reshape(shape).sum(axis=-2)
    while (half := lanes.shape[-1] // 2) > 0:
        lanes = lanes[..., :half] + lanes[..., half:]
    return lanes[..., 0]
