"""The report as Chromium renders it."""

import numpy as np
import pytest
from playwright.sync_api import expect

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.evaluate import ConfusionMatrix, FitSummary, MetricValues
from pipeline.artifacts.records.run import SplitSummary
from tests.support import ONE_CELL, make_mixed_table, train

STANDARD_TERMS = [
    "confusion matrix",
    "threshold",
    "baseline",
    "missing values",
    "calibration",
    "leakage",
    "feature importance",
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    table = make_mixed_table(160)
    table["copy"] = table.y.map({name: index for index, name in enumerate(table.y.unique())})
    table["blank"] = np.where(np.arange(len(table)) % 4, np.sqrt(np.arange(len(table))) % 1, np.nan)
    overrides = [*ONE_CELL, "data.keep=[copy]", "explain.rows=20"]
    return train(table, *overrides, until="report", folder=tmp_path_factory.mktemp("report"))


@pytest.fixture
def report(page, run):
    page.goto(run.get_path(Artifact.REPORT).absolute().as_uri())
    return page


def assert_in_viewport(locator):
    expect(locator).to_be_in_viewport(ratio=0.99, timeout=30_000)


def read_cells(locator):
    return [row.locator("td").all_inner_texts() for row in locator.locator("tbody tr").all()]


def test_the_first_screen_has_the_verdict_metrics_baselines_and_confusion_matrix(report, run):
    for anchor in ("verdict", "main-metrics", "main-baselines", "main-confusion"):
        assert_in_viewport(report.locator(f"#{anchor}"))
    counts = [list(map(int, row)) for row in read_cells(report.locator("#main-confusion"))]
    assert counts == run.load(ConfusionMatrix).counts
    _, score, dummy_score = read_cells(report.locator("#main-metrics"))[0]
    assert score.startswith(f"{run.load(MetricValues).root['balanced_accuracy']:.3f}")
    assert dummy_score == "0.500"
    assert "'copy'" in report.locator("#verdict .notice").inner_text()


def test_every_link_has_a_target_and_the_main_figures_are_one_click_away(report):
    targets = report.eval_on_selector_all("nav a", "links => links.map(link => link.hash)")
    assert all(report.locator(target).count() == 1 for target in targets)
    for anchor, figure in {
        "heatmap": "heatmap",
        "learning-curve": "learning_curve",
        "support-vectors": "clusters",
    }.items():
        report.click(f'nav a[href="#{anchor}"]')
        image = report.locator(f"#figure-{figure} img")
        assert_in_viewport(image)
        assert image.evaluate("image => image.naturalWidth") > 0


def test_standard_terms_are_visible_to_a_text_search(report):
    text = report.locator("main").inner_text().lower()
    assert [term for term in STANDARD_TERMS if term not in text] == []


def test_the_data_section_gives_each_type_and_missing_fraction(report, run):
    rows = {name: cells for name, *cells in read_cells(report.locator("#columns + details"))}
    assert rows.keys() >= run.load(SplitSummary).column_types.keys()
    assert rows["blank"][:2] == ["numeric", "25%"]
    assert "imputation" in rows["blank"][2]


def test_the_model_has_one_threshold(report, run):
    expected = f"{run.load(FitSummary).probability_threshold:.3g}"
    assert report.locator("#threshold-value").inner_text() == expected
    assert expected in report.locator("#figure-calibration figcaption").inner_text()
    assert report.locator("#threshold ~ div .highlighted td").nth(1).inner_text() == expected


def test_the_page_fits_a_phone(report):
    report.set_viewport_size({"width": 360, "height": 720})
    assert report.evaluate("document.documentElement.scrollWidth") == 360


def test_every_effect_bar_has_a_row_count_of_at_least_three(report):
    bars = report.locator("#effects + p + details .shap-bars")
    counts = [int(text.removeprefix("n=")) for text in bars.locator(".small").all_inner_texts()]
    assert len(counts) == bars.locator(".track").count()
    assert min(counts) >= 3
