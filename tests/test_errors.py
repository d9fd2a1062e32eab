import subprocess
import sys

import pytest

IN_BEFORE_RUN = """
class Invalid(brian2.BrianObject):
    def before_run(self, run_namespace):
        raise bc.InputError("Unknown setting 'itti'")
brian2.Network(Invalid()).run(brian2.ms)
"""


def run_script(code):
    command = [
        sys.executable,
        "-c",
        f"import brian_conn as bc\nbc.InputError\nimport brian2\n{code}",
    ]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 1
    return process.stderr


@pytest.mark.parametrize("code", ["bc.Protocol('A+', itti=3)", IN_BEFORE_RUN])
def test_uncaught_input_error_omits_bug_report_request(code):
    stderr = run_script(code)
    assert stderr.startswith("Traceback")
    assert "InputError: Unknown setting 'itti'" in stderr.splitlines()[-1]
    assert "please report" not in stderr


def test_other_uncaught_exception_keeps_bug_report_request():
    assert "please report this issue" in run_script("1/0")
