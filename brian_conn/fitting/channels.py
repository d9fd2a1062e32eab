"""A fit's observations as arrays of (subject, trial, bin), for each measure."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from .likelihoods import LIKELIHOODS, Trials
from .objective import Channel
from .observations import Columns, index_error_blocks
from .settings import Settings
from .value_layout import ValueLayout


def build_channels(
    settings: Settings, layout: ValueLayout, table: Columns, subject_rows: Sequence[np.ndarray]
) -> tuple[list[Channel], list[np.ndarray]]:
    """Return a channel for each measure, and each subject's cells, which the channels index."""
    rows = np.concatenate(subject_rows)
    subjects = np.arange(len(subject_rows)).repeat(list(map(len, subject_rows)))
    channels = []
    for name, likelihood in settings.likelihoods.items():
        is_selected = table["measure"][rows] == name
        padded = _arrange_rows(table, rows[is_selected], subjects[is_selected], len(subject_rows))
        mask = padded >= 0
        bins = table["bin"][padded] * mask
        if ((bins == bins[:, :1]) | ~mask[..., :1]).all():
            bins = bins[:, :1]
        trials = Trials(table["response"][padded] * mask, mask, bins)
        indices = layout.slope_indices.get(name), layout.noise_indices[name]
        channels.append(Channel(LIKELIHOODS[likelihood], trials, padded, padded, *indices))
    local_cells, subject_cells = np.zeros(len(table["cell"]), dtype=int), []
    for subject in range(len(subject_rows)):
        own = np.concatenate([item.rows[subject][item.trials.mask[subject]] for item in channels])
        local_cells[own], cells = pd.factorize(table["cell"][own])
        subject_cells.append(cells)
    channels = [replace(c, cells=local_cells[c.rows] * c.trials.mask) for c in channels]
    return channels, subject_cells


def _arrange_rows(
    table: Columns, rows: np.ndarray, subjects: np.ndarray, subject_count: int
) -> np.ndarray:
    """Return `rows`, which are in order of subject, as (subject, trial, bin), padded with -1."""
    blocks = index_error_blocks(table, rows)
    order = np.lexsort([table["bin"][rows], blocks])
    rows, blocks, subjects = rows[order], blocks[order], subjects[order]
    trials = blocks - blocks[subjects.searchsorted(subjects)]
    positions = np.arange(len(rows)) - blocks.searchsorted(blocks)
    padded = np.full((subject_count, trials.max() + 1, positions.max() + 1), -1)
    padded[subjects, trials, positions] = rows
    return padded
