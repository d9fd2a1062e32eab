"""The estimator's templates, bit-packed for the search."""

from copy import copy

import numpy as np

from .patterns import Words

LANE_COUNT = 16


class TemplateStore:
    """`count` templates and their sizes. `update_count` counts the changes made by learning.

    A block interleaves the words of `LANE_COUNT` templates, so that the search compares them in
    one vector operation. Unused lanes are zero, and so overlap with no pattern.
    """

    def __init__(self, word_count: int) -> None:
        self.blocks: Words = np.zeros((1, word_count, LANE_COUNT), np.uint64)
        self.sizes = np.zeros(LANE_COUNT, np.int64)
        self.count = self.update_count = 0

    @classmethod
    def from_arrays(cls, templates: Words) -> TemplateStore:
        """Build a store from packed templates, one in each row."""
        store = cls(templates.shape[1])
        store.count = len(templates)
        padded = np.pad(templates, ((0, LANE_COUNT - store.count % LANE_COUNT), (0, 0)))
        store.blocks = padded.reshape(-1, LANE_COUNT, padded.shape[1]).transpose(0, 2, 1).copy()
        store.sizes = np.bitwise_count(padded).sum(axis=1, dtype=np.int64)
        return store

    def to_arrays(self) -> dict[str, Words]:
        return {"templates": self.get_all_templates().copy()}

    def copy(self) -> TemplateStore:
        duplicate = copy(self)
        duplicate.blocks, duplicate.sizes = np.array(self.blocks), np.array(self.sizes)
        return duplicate

    def ensure_capacity(self) -> None:
        """Double the capacity if no further template fits."""
        if self.count == len(self.sizes):
            blocks = np.zeros((len(self.blocks) * 2, *self.blocks.shape[1:]), np.uint64)
            blocks[: len(self.blocks)] = self.blocks
            self.blocks, self.sizes = blocks, np.concatenate([self.sizes, self.sizes * 0])

    def get_templates(self, categories: int | np.ndarray) -> Words:
        """Return a view of one category's template, or a row for each in an index array."""
        templates: Words = self.blocks[categories // LANE_COUNT, :, categories % LANE_COUNT]
        return templates

    def get_all_templates(self) -> Words:
        return deinterleave_blocks(self.blocks)[: self.count]


def deinterleave_blocks(blocks: Words) -> Words:
    """Return a row for each lane of each block."""
    return blocks.transpose(0, 2, 1).reshape(-1, blocks.shape[1])
