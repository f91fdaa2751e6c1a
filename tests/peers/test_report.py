"""The report in headless Chromium, and the event files in TensorBoard."""

import json
import os
import shutil
import subprocess
import time

import pytest
from playwright.sync_api import expect, sync_playwright
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

HOSTILE = '</pre></title><script>document.title="run"</script><img src=x onerror=alert(1)>&amp;'
SHAPE = ["--layers", 1, "--width", 32, "--context", 128, "--batch-tokens", 256, "--steps", 40]


@pytest.fixture(scope="module")
def runs(gptsmith, tmp_path_factory):
    """The first was taken back from step 30 to 20 and resumed. The second has a hostile name and prompt."""
    folder = tmp_path_factory.mktemp("runs")
    (folder / "text.txt").write_text("".join(f"{n} and one make {n + 1}.\n" for n in range(2000)))
    gptsmith("prepare", folder / "text.txt", "--tokenizer", "bytes", "--out", folder / "data")
    item = {"ctx": "1 and one", "endings": ["make 2.", "b", "c", "d"], "label": 0}
    (folder / "items.jsonl").write_text(json.dumps(item))
    train = ["train", "--data", folder / "data", *SHAPE, "--eval-every", 10, "--save-every", 10, "--keep", 9]
    train += ["--eval-task", f"hellaswag={folder / 'items.jsonl'}", "--sample-every", 10]
    plain, hostile = folder / "plain", folder / '<b>"bold'
    gptsmith(*train, "--out", plain, "--stop-at", 30)
    shutil.rmtree(plain / "checkpoints/step-000030")
    gptsmith("train", "--out", plain, "--resume")
    gptsmith(*train, "--out", hostile, "--optimizer", "muon", "--sample-prompt", HOSTILE)
    return plain, hostile


@pytest.fixture(scope="module")
def open_page():
    """Opens a file, and checks that it asks for nothing else and draws no complaint."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        # Chromium's own background requests find no host.
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )

        def open_file(path):
            page, heard = browser.new_page(offline=True), []
            page.on("request", lambda request: heard.append(request.url))
            page.on("console", lambda message: heard.append(message.text))
            page.goto(path.as_uri())
            assert [line for line in heard if not line.startswith("data:")] == [path.as_uri()]
            return page

        yield open_file


def chart(page, title):
    return page.locator(f'svg[aria-label^="{title}"]')


def test_overlaid_runs_show_everything_and_hostile_text_stays_text(gptsmith, runs, open_page, tmp_path):
    gptsmith("report", *runs, "--out", tmp_path / "both.html")
    page = open_page(tmp_path / "both.html")
    assert page.title() == 'plain, <b>"bold'
    assert page.locator("script, b, [onerror]").count() == 0
    assert page.locator("pre").last.inner_text().startswith(HOSTILE)
    for title in ("Validation loss", "HellaSwag", "Learning rate", "Gradient norm"):
        lines = chart(page, title).locator("polyline").all()
        assert len(lines) == 2 and all(line.bounding_box()["width"] > 200 for line in lines), title
    assert "GPT-2" not in chart(page, "HellaSwag").text_content() + chart(page, "Loss").text_content()
    differing = {text.split()[0] for text in page.locator("#runs .setting").all_inner_texts()}
    assert differing == {"lr", "min-lr", "optimizer", "sample-prompt", "warmup"}
    assert (
        page.evaluate("[...document.images].map(i => [i.naturalWidth, i.naturalHeight])") == [[128, 32]] * 2
    )
    assert all(word in page.inner_text("body") for word in ("Goodput", "resume x1", "activations"))
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.screenshot(path=os.environ.get("GPTSMITH_SCREENSHOT", tmp_path / "page.png"), full_page=True)


def test_a_sweep_is_ranked_and_fits_a_phone(gptsmith, runs, open_page, tmp_path):
    gptsmith("report", runs[0].parent, "--out", tmp_path / "sweep.html")
    page = open_page(tmp_path / "sweep.html")
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    losses = [float(text) for text in page.locator("#runs td:nth-child(2)").all_inner_texts()]
    assert len(losses) == 2 and losses[0] < losses[1]
    legend = chart(page, "Loss").text_content()
    assert all(word in legend for word in ("plain", "training, smoothed", "validation"))
    assert min(text.bounding_box()["height"] for text in chart(page, "Loss").locator("text").all()) >= 9


def test_other_tokenizers_are_compared_in_bits_per_byte(gptsmith, runs, open_page, tmp_path):
    gptsmith("prepare", runs[0].parent / "text.txt", "--tokenizer", "bpe:300", "--out", tmp_path / "data")
    gptsmith("train", "--data", tmp_path / "data", *SHAPE, "--out", tmp_path / "merged")
    gptsmith("report", runs[0], tmp_path / "merged", "--out", tmp_path / "both.html")
    page = open_page(tmp_path / "both.html")
    titles = [svg.get_attribute("aria-label") for svg in page.locator("svg[aria-label*=oss]").all()]
    assert titles and all("bits per byte" in title for title in titles)
    bits = [float(text) for text in page.locator("#runs td:nth-child(3)").all_inner_texts()]
    assert bits == sorted(bits)


def test_an_open_page_follows_a_run_and_rests_when_it_ends(gptsmith, runs, open_page, tmp_path):
    train = ["train", "--data", runs[0].parent / "data", *SHAPE[:-1], "1B", "--threads", 1, "--out", tmp_path]
    with subprocess.Popen(gptsmith.command(*train), stderr=subprocess.DEVNULL) as run:
        try:
            while not (tmp_path / "report.html").exists():
                assert run.poll() is None
                time.sleep(0.1)
            page = open_page(tmp_path / "report.html")
            assert "reloads itself" in page.inner_text("body")
        finally:
            run.terminate()
    expect(page.locator("body")).not_to_contain_text("reloads itself", timeout=60_000)
    assert page.locator("meta[http-equiv=refresh]").count() == 0


def test_a_million_steps_make_a_small_page_that_keeps_a_spike(gptsmith, runs, open_page, tmp_path):
    shutil.copy(runs[0] / "config.toml", tmp_path)
    with (tmp_path / "metrics.jsonl").open("w") as log:
        log.writelines(
            f'{{"step":{n},"loss":{900 if n == 654321 else 3},"lr":0.1}}\n' for n in range(1, 1_000_001)
        )
    gptsmith("report", tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 200_000
    labels = chart(open_page(tmp_path / "report.html"), "Loss").locator("text").all_text_contents()
    assert "500" in labels and "800k" in labels


def test_tensorboard_reads_each_step_once_across_a_resume(runs):
    log = [json.loads(line) for line in (runs[0] / "metrics.jsonl").read_text().splitlines()]
    events = EventAccumulator(
        str(runs[0] / "tensorboard"), tensor_size_guidance={"scalars": 0, "text": 0}
    ).Reload()
    for key in ("loss", "val_loss", "lr", "grad_norm", "hellaswag_acc_norm"):
        read = events.Tensors(key)
        assert [event.step for event in read] == [line["step"] for line in log if key in line]
        assert [make_ndarray(event.tensor_proto).item() for event in read] == pytest.approx(
            [line[key] for line in log if key in line]
        )
    assert [event.step for event in events.Tensors("samples/1")] == [10, 20, 30, 40]
    assert events.SummaryMetadata("samples/1").plugin_data.plugin_name == "text"
