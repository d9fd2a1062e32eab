import numpy as np
import pandas as pd

from brian_conn.plots.recovery import plot_confusion


def test_confusion_matrix_with_long_names_keeps_axis_label_inside_figure():
    names = ["rescorla_wagner_1972", "mackintosh_1975", "kalman"]
    ax = plot_confusion(pd.DataFrame(np.eye(3), names, names), "P(selected | generating)")
    ax.figure.set_dpi(70)
    ax.figure.canvas.draw()
    assert ax.yaxis.label.get_window_extent().x0 >= 0
