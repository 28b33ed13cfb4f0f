import shutil

import pytest
from playwright.sync_api import sync_playwright
from support import metrics_of, read_rows

SCRIPT, FORMULA = "<script>window.hacked=1</script>", "=SUM(A1)"


@pytest.fixture(scope="module")
def hostile_run(shared_lab):
    """Labels that the scans do not explain, so that the report has errors to show."""
    rows = []
    for number, row in enumerate(shared_lab.rows):
        name = f"={number}+<img src=x onerror=alert(1)>.nii.gz"
        shutil.copy(shared_lab.folder / row["scan"], shared_lab.folder / name)
        rows.append({"scan": name, "label": (SCRIPT, FORMULA)[number % 2], "patient": f"@{number}"})
    return shared_lab.train(f"data.labels={shared_lab.table(rows)}")


def test_no_cell_is_a_formula(hostile_run):
    for name in ("predictions.csv", "split.csv"):
        cells = {cell for row in read_rows(hostile_run / name) for cell in row.values()}
        assert f"'{FORMULA}" in cells
        assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_in_a_browser(hostile_run):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests, complaints = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto((hostile_run / "report.html").as_uri())
        assert (len(requests), complaints) == (1, [])
        assert page.locator("script, [onerror]").count() == 0
        assert SCRIPT in page.inner_text(".matrix")
        test = metrics_of(hostile_run)["test"]
        assert page.inner_text("#auroc") == f"{test['auroc']:.3f}"
        cells = [int(text) for text in page.locator(".matrix td").all_inner_texts()]
        assert cells == [*test["confusion"][0], *test["confusion"][1]]
        assert page.locator("svg").count() == 5
        widths = page.eval_on_selector_all(".error img", "all => all.map(i => i.naturalWidth)")
        assert widths == [8 * 32] * min(4, cells[1] + cells[2]) != []
        for width in (1200, 380):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
