"""tools/skips.py, with which CI judges its skipped tests."""

import pytest
import skips

PYTEST = (
    '<testsuite><testcase name="ran"/><testcase name="one"><skipped message="{}"/></testcase></testsuite>'
)
CTEST = """<testsuite><testcase name="one"><skipped message="SKIP_REGULAR_EXPRESSION_MATCHED"/>
<system-out>a_test.cpp:9: Skipped\n{}\n[  SKIPPED ]</system-out></testcase></testsuite>"""


@pytest.mark.parametrize("form", [PYTEST, CTEST], ids=["pytest", "ctest"])
@pytest.mark.parametrize(
    ("reason", "folder", "status"),
    [("needs $GPTSMITH_TEST_DATA/a", "", 0), ("needs $GPTSMITH_TEST_DATA/a", "data", 1), ("flaky", "", 1)],
)
def test_a_skip_passes_only_if_the_machine_lacks_the_thing(
    tmp_path, monkeypatch, capsys, form, reason, folder, status
):
    monkeypatch.setenv("GPTSMITH_TEST_DATA", folder)
    (tmp_path / "report.xml").write_text(form.format(reason))
    assert skips.main([tmp_path / "report.xml"]) == status
    assert f"({reason}):\n  one\n" in capsys.readouterr().out
