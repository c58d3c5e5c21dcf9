import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import complete, refused


def test_a_forest_plot_shows_the_odds_ratios(survey):
    result = survey.glm("sick ~ x + sex", "binomial")
    (ax,) = result.plot_forest().axes
    assert ax.get_xscale() == "log"
    assert_allclose(ax.lines[0].get_xdata(), np.exp(result.params[1:]))


@pytest.mark.parametrize(("against", "column"), [("p_missing", "p_missing"), ("deff", "deff_com")])
def test_se_ratios_are_drawn_over_hes_curves(survey, against, column):
    result = survey.mean("y", by="group")
    *curves, points = result.plot_se_ratio(against).axes[0].lines
    assert len(curves) >= 5
    assert_allclose(points.get_xydata(), result.to_frame()[[column, "se_ratio"]])


def test_predicted_against_actual(survey):
    result = survey.mean("y", by="group")
    table = result.to_frame()
    points = result.plot_predicted().axes[0].lines[-1].get_xydata()
    assert_allclose(points, (1 - table[["fmi_he_com", "fmi"]]) ** -0.5)


def test_each_imputed_column_gets_a_panel(survey):
    assert [len(ax.lines) for ax in survey.plot_traces().axes] == [4, 4, 4]
    assert len(survey.plot_imputed().axes) == 3
    assert len(survey.plot_missing().axes[0].get_xticklabels()) == 3


def test_dollar_signs_are_not_mathematics(frame):
    frame["group"] = frame["group"].map({"a": r"$1 to $\oops", "b": "b", "c": "c"})
    figure = complete(frame).mean("y", by="group").plot_forest()
    figure.canvas.draw()
    assert figure.axes[0].get_yticklabels()[0].get_text().startswith(r"\$1 to \$")
    with refused("None of these columns"):
        complete(frame).plot_missing()


def test_a_forest_plot_names_its_terms_in_words(survey):
    (ax,) = survey.glm("sick ~ x + sex", "binomial").plot_forest().axes
    assert [label.get_text() for label in ax.get_yticklabels()] == ["sex: Male", "x"]


def test_twenty_subgroups_with_long_labels_do_not_overlap(frame):
    frame["site"] = [f"${k % 20} " + r"WWW $\oops " * (k % 20 // 2) for k in range(len(frame))]
    found = complete(frame).glm("y ~ x").subgroups("x", "site")
    figure = found.plot({"x": r"$\frac$", "site": "A very long heading " * 4})
    figure.canvas.draw()
    (ax,) = figure.axes
    boxes = [text.get_window_extent() for text in figure.texts if text.get_text()]
    for place, box in enumerate(boxes):
        assert not box.count_overlaps([ax.bbox, *boxes[:place]])
        assert figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1)
    drawn = ax.lines[0].get_xdata()
    assert_allclose(drawn[2:], found.to_frame()["estimate"])


def test_a_curve_is_drawn_as_ratios_and_every_level_is_in_its_legend(frame):
    frame["group"] = frame["group"].map({"a": "A", "b": "_hidden", "c": r"b $\oops$"})
    curve = complete(frame).glm("group ~ x", "multinomial").dose_response("x")
    figure = curve.plot({"x": r"$\frac$", "group": r"$\frac$"})
    figure.canvas.draw()
    (ax,) = figure.axes
    assert ax.get_legend().get_texts()[0].get_text() == "_hidden"
    assert_allclose(ax.lines[0].get_ydata(), np.exp(curve.to_frame().loc["_hidden", "estimate"]))
