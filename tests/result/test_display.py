import inspect

import brian_conn as bc


def test_html_repr_shows_model_and_trials():
    html = bc.simulate("rescorla_wagner", "blocking")._repr_html_()
    heading, _, table = html.partition("<table")
    assert "rescorla_wagner" in heading
    assert "<td>Pretraining</td>" in table
    assert "<td>Test</td>" in table


def test_plot_method_has_signature_and_docstring_of_its_function():
    method = bc.simulate("rescorla_wagner", "blocking").plot_weights
    assert list(inspect.signature(method).parameters)[:2] == ["variable", "cues"]
    assert "Parameters" in method.__doc__
