"""The report, as headless Chromium shows it."""

import base64
import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import nearline

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")
NAMES = ["<script>alert(1)</script>", "$x$ 密度", "[red]好瓜"]
LABELS = np.array(["<img src=//a onerror=alert(1)>", "=1+1 $y$", "_是"])


@pytest.fixture(scope="module")
def browser():
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("install chromium, or name it in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.mark.parametrize("width", [360, 1300])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_the_page_is_whole_and_text_stays_text(browser, task, width):
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 150))
    columns = (
        [a, b, LABELS[np.digitize(a + b + noise / 2, [-0.5, 0.5])]]
        if task == "classification"
        else [a, a * a + noise]
    )
    model = nearline.TableModel(NAMES[2]).fit(dict(zip(NAMES[-len(columns) :], columns, strict=True)))
    nearline.write_report(model, "report.html")
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    events = []
    page.on("request", lambda request: events.append(request.url))
    for event in ("dialog", "pageerror", "console"):
        page.on(event, events.append)
    address = Path("report.html").resolve().as_uri()
    page.goto(address)
    text = page.inner_text("body")
    images = page.eval_on_selector_all("img", "all => all.map(i => [i.naturalWidth, i.src])")
    assert [event for event in events if not str(event).startswith("data:")] == [address]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert f"{model.score_:.3f}" in text
    assert len(images) >= 3
    assert all(natural_width > 0 for natural_width, _ in images)
    drawn = "".join(
        "".join(ElementTree.fromstring(base64.b64decode(src.split(",")[1])).itertext()) for _, src in images
    )
    expected = [*NAMES, *LABELS[1:]] if task == "classification" else NAMES[1:]
    for words in expected:
        assert words in text
        assert words in drawn or words == NAMES[2]
    if task == "classification":
        assert LABELS[0] in text


def drawn_words(page):
    """The text of each picture."""
    sources = page.eval_on_selector_all("img", "all => all.map(i => i.src)")
    return [
        " ".join(ElementTree.fromstring(base64.b64decode(src.split(",")[1])).itertext()) for src in sources
    ]


@pytest.mark.parametrize("is_evaluation", [False, True])
def test_the_page_answers_in_order_and_in_the_users_spellings(browser, is_evaluation):
    def drawn(seed):
        rng = np.random.default_rng(seed)
        plan = rng.choice(["Month-to-Month", "Two Year"], 400)
        day = np.datetime64("2021-01-13") + rng.integers(700, size=400)
        score = (plan == "Two Year") * 2 + (day - day.min()).astype(int) / 200 + rng.logistic(size=400)
        table = {f"a rather long name for column {j}": rng.normal(size=400) for j in range(8)}
        table |= {"CustomerID": [f"K-{seed}-{j}" for j in range(400)], "Plan": plan}
        return table | {
            "Joined": [f"{each:%d %b %Y}" for each in day.tolist()],
            "Left": np.where(score < 2, "Yes", "No"),
        }

    model = nearline.TableModel("Left", model="logistic").fit(drawn(0))
    decision = model.decision_
    if is_evaluation:
        nearline.save(model, "model")
        nearline.write_report(nearline.load("model"), "report.html", drawn(1))
        decision = model.evaluate(drawn(1))["decision"]
    else:
        nearline.write_report(model, "report.html")
    page = browser.new_page(viewport={"width": 360, "height": 800}, offline=True)
    page.goto(Path("report.html").resolve().as_uri())
    assert page.locator("h2").all_inner_texts()[:4] == [
        *("How good is it?", "What should I doubt?", "What drives it?", "Where does it fail?")
    ]
    assert f"found {decision['found']} of the {decision['positives']} rows of “Yes”" in page.inner_text(
        ".verdict"
    )
    assert set(page.locator(".bars td:first-child").all_inner_texts()[:2]) == {"Plan", "Joined"}
    assert any("Month-to-Month" in words for words in drawn_words(page)[:2])
    worst = page.inner_text(".rows")
    assert re.search(rf"CustomerID: K-{int(is_evaluation)}-\d+", worst)
    assert re.search(r"Joined: \d\d [A-Z][a-z][a-z] 202\d", worst)
    assert re.search("Plan: (Month-to-Month|Two Year)", worst)
    assert page.eval_on_selector(".rows", "table => table.getBoundingClientRect().right") <= 360


def test_a_loaded_model_has_no_report():
    nearline.save(nearline.TableModel("target", model="linear").fit("example:diabetes"), "model")
    with pytest.raises(ValueError, match="straight from fit"):
        nearline.write_report(nearline.load("model"), "report.html")
