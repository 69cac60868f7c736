"""The command, its server and its page, as a person meets them in a real browser."""

import http.client
import re
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import psutil
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect, sync_playwright

from beliefsim.scenarios.cli import explore, main
from beliefsim.simulator import Results

LAUNCH = [sys.executable, "-c", "from beliefsim.scenarios.cli import main; main()"]
HOSTILE = "<img src=x onerror=window.hacked=1> $$x^2$$"
expect.set_options(timeout=120_000)  # the first run may have to compile the engine


@contextmanager
def serving(*words):
    """The address of an explorer, and its process. It must stop cleanly on Ctrl-C."""
    server = subprocess.Popen(
        [*LAUNCH, "explore", *words, "--no-browser"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        yield server.stdout.readline().split()[-1], server
    finally:
        server.send_signal(signal.SIGINT)
        errors = server.communicate(timeout=120)[1]
    assert server.returncode == 0 and "Traceback" not in errors, errors


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        errors, hosts = [], set()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        yield page
    assert errors == [] and hosts <= {"127.0.0.1", None}


def press(page, label):
    page.get_by_role("button", name=label, exact=True).click()


def enter(page, box, value):
    page.locator(f".{box} input").fill(str(value))
    page.locator(f".{box} input").press("Enter")


def wait_for_time(page, time):
    expect(page.locator(".status p")).to_have_text(
        re.compile(rf"Time {time} of .*agents\s*$", re.S)
    )


def drawn(page, chart):
    """The lines that the browser has for a chart, by their names."""
    return page.evaluate(
        """name => {
            const data = Bokeh.documents[0].get_model_by_name(name).data
            return Object.fromEntries(data.name.map((each, k) => [each, Array.from(data.ys[k])]))
        }""",
        f"{chart}_lines",
    )


def test_a_seminar(page, model_file, tmp_path):
    with serving(str(model_file), "--seed", "3", "--n", "50000") as (address, _):
        page.goto(address)
        wait_for_time(page, 40)
        expect(page.locator(".status p")).to_contain_text("100,000 agents")
        page.locator(".three select").first.select_option("variance")

        press(page, "Pin this run")
        page.locator(".slider-cost .noUi-handle").press("End")
        expect(page.locator(".command")).to_contain_text("--cost 1.0")
        lines = drawn(page, "measure_1")
        assert np.allclose(lines[HOSTILE], 1) and np.allclose(lines[f"{HOSTILE}, pinned"], 0.5)
        assert lines["others"] == lines["others, pinned"]

        press(page, "Reset")
        wait_for_time(page, 0)
        press(page, "Step")
        wait_for_time(page, 1)
        page.locator(".speed select").select_option("slow")
        press(page, "Play")
        wait_for_time(page, "[2-9]")
        page.locator(".group select").select_option("others")
        enter(page, "amount", 4)
        press(page, "Change")
        enter(page, "size", 5)
        press(page, "Shock the state")
        expect(page.locator(".changes")).to_contain_text("a shock of +5")
        press(page, "Pause")
        page.locator(".speed select").select_option("fast")
        press(page, "Play")
        wait_for_time(page, 40)
        variances, truths = drawn(page, "measure_1")["others"], drawn(page, "beliefs")
        assert (variances[0], variances[-1]) == pytest.approx((0.2, 0.4))
        assert truths["all"][-1] - truths["all, pinned"][-1] == pytest.approx(5)

        for link, name in {"the script": "run.py", "the tables": "tables.zip"}.items():
            with page.expect_download() as download:
                page.get_by_role("link", name=link).click()
            download.value.save_as(tmp_path / name)
    zipfile.ZipFile(tmp_path / "tables.zip").extractall(tmp_path / "tables")
    again = runpy.run_path(str(tmp_path / "run.py"))["results"]
    pd.testing.assert_frame_equal(Results.load(tmp_path / "tables").timeline, again.timeline)


def test_names_stay_text_and_errors_are_messages(page, model_file):
    with serving(str(model_file)) as (address, _):
        page.goto(address)
        wait_for_time(page, 40)
        expect(page.locator("h1")).to_have_text("Do <b>bold</b> readers learn?")
        for place in (".legend", ".summary", ".group select"):
            expect(page.locator(place)).to_contain_text(HOSTILE)
        assert page.locator("img").count() == 0 and page.evaluate("window.hacked") is None
        assert page.locator(".argument-label, .argument-notes").count() == 0

        enter(page, "argument-cost", "0,5")
        expect(page.get_by_role("alert")).to_contain_text("Write cost as a number")
        expect(page.locator(".argument-cost input")).to_have_value("0.25")
        enter(page, "argument-cost", -1)
        expect(page.get_by_role("alert")).to_contain_text("cost must be positive")
        enter(page, "argument-cost", 0.5)
        enter(page, "argument-fails_at", 7)
        expect(page.get_by_role("alert")).to_contain_text("ZeroDivisionError")
        enter(page, "argument-fails_at", "")
        wait_for_time(page, 40)

        # A script in the page can send any text for a menu, and none but its items counts.
        page.evaluate("""() => {
            const models = [...Bokeh.documents[0].all_models]
            models.find(model => model.title == "pace").value = "/etc/hostname"
        }""")
        enter(page, "argument-n", 3)
        expect(page.locator(".script")).to_contain_text("cost=0.5, n=3)")

        text = model_file.read_text()
        model_file.write_text(text.replace("until=40", "until=30"))
        wait_for_time(page, 30)
        model_file.write_text(text + "def broken(:\n")
        page.reload()
        expect(page.get_by_role("alert")).to_contain_text("SyntaxError")
        model_file.write_text(text.replace("until=40", "until=25"))
        page.reload()
        wait_for_time(page, 25)


def test_it_answers_only_its_own_page_on_the_loopback_address(model_file):
    with serving(str(model_file)) as (address, server):
        own = urlsplit(address)
        listening = psutil.Process(server.pid).net_connections()
        assert [each.laddr.ip for each in listening if each.status == "LISTEN"] == ["127.0.0.1"]

        def status(path, **headers):
            connection = http.client.HTTPConnection(own.hostname, own.port)
            connection.request("GET", path, headers=headers)
            return connection.getresponse().status

        foreign = [
            {"Host": f"elsewhere.example:{own.port}"},
            {"Origin": "http://elsewhere.example"},
            {"Origin": f"http://127.0.0.1:{own.port + 1}"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
            {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
        ]
        for path in ("/", "/ws", "/autoload.js", "/static/js/bokeh.min.js", "/download/a/run.py"):
            assert [status(path, **headers) for headers in foreign] == [403] * len(foreign)
        assert status("/", Host=f"localhost:{own.port}") == 200
        assert status("/", **{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}) == 200
        assert status("/download/guess/run.py") == 404


@pytest.mark.parametrize("seconds", [0.3, 1000])
def test_ctrl_c_in_the_middle_of_a_run_stops_it_cleanly(seconds, tmp_path):
    begun, file = tmp_path / "begun", tmp_path / "slow.py"
    file.write_text(
        "import pathlib, time\n"
        "from beliefsim.simulator import Simulation\n"
        "def build(seed=None):\n"
        f"    pathlib.Path({str(begun)!r}).touch()\n"
        f"    time.sleep({seconds})\n"
        "    return Simulation(None, seed, until=1)\n"
    )
    with serving(str(file)) as (address, _):
        connection = http.client.HTTPConnection(urlsplit(address).netloc)
        connection.request("GET", "/")
        assert connection.getresponse().status == 200
        while not begun.exists():
            time.sleep(0.01)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nwes"], "neither a file nor a scenario. Did you mean 'news'"),
        (["--readers", "many"], "'many' is not a valid integer"),
        (["choice", "--readers", "5"], "No such option"),
    ],
)
def test_a_mistake_in_the_command_is_told_on_the_terminal(words, message):
    result = CliRunner().invoke(main, ["explore", *words])
    assert isinstance(result.exception, SystemExit) and message in result.output


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = CliRunner().invoke(main, ["explore", "--port", port])
    assert result.exit_code == 1 and f"Port {port} cannot be used" in result.output


def test_without_the_extra_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(explore, "find_spec", lambda name: None)
    result = CliRunner().invoke(main, ["explore"])
    assert result.exit_code == 1 and 'pip install ".[explore]"' in result.output
