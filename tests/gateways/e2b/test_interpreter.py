import pytest
from e2b import TimeoutException
from e2b_code_interpreter import Sandbox


@pytest.fixture(scope="module")
def lab(team):
    with Sandbox.create(timeout=3600) as sandbox:
        yield sandbox


def test_cells_share_variables_and_report_text_logs_and_errors(lab):
    assert lab.run_code("import os; x = os.environ['ONCE']; print(x)", envs={"ONCE": "a"}).logs.stdout == ["a\n"]
    assert lab.run_code("x + os.environ.get('ONCE', 'b')").text == "ab"
    assert lab.run_code("1 / 0").error.name == "ZeroDivisionError"
    assert lab.run_code("import pandas; pandas.DataFrame({'a': [1, 2]})").results[0].data == {"a": [1, 2]}


def test_a_client_that_gives_up_interrupts_its_cell(lab):
    lab.run_code("kept = 1")
    with pytest.raises(TimeoutException):
        lab.run_code("import time; time.sleep(600)", timeout=3)
    assert lab.run_code("kept", timeout=60).text == "1"


def test_contexts_are_made_listed_restarted_and_removed(lab):
    context = lab.create_code_context(cwd="/tmp", language="js")
    assert lab.run_code("var y = process.cwd(); y", context=context).text == "/tmp"
    lab.restart_code_context(context)
    assert lab.run_code("y", context=context).error.name == "ReferenceError"
    lab.remove_code_context(context)
    assert [each.language for each in lab.list_code_contexts()] == ["python", "javascript"]


@pytest.mark.parametrize(
    ("drawing", "kind", "element"),
    [
        ("barh(['a', 'b'], [3, 4], label='n')", "bar", {"label": "b", "group": "n", "value": 4}),
        ("pie([1, 3], labels=['a', 'b'])", "pie", {"label": "b", "angle": 270, "radius": 1}),
        ("plot([date(2020, 1, 2)], [5], label='n')", "line", {"label": "n", "points": [("2020-01-02T00:00:00", 5)]}),
        ("scatter([1], [2])", "scatter", {"points": [(1, 2)]}),
        (
            "boxplot([[1, 2], [1, 2, 3, 4, 50]])",
            "box_and_whisker",
            {"label": "2", "median": 3, "max": 4, "outliers": [50]},
        ),
    ],
)
def test_a_chart_comes_as_a_picture_and_as_data(lab, drawing, kind, element):
    [shown] = lab.run_code(f"from datetime import date; import matplotlib.pyplot as p; p.{drawing}; p.show()").results
    assert shown.png and shown.chart.type == kind
    assert {name: getattr(shown.chart.elements[-1], name) for name in element} == element
