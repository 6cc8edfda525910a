"""Drives the page of `recon ui` in headless Chromium, against the real server."""

import http.client
import shutil
from urllib.parse import urlsplit

import numpy as np
import PIL.Image
import pytest
from playwright.sync_api import expect, sync_playwright
from programs import ROOT, SAMPLE_DIRECTORY, Program, wait_until

ARTIST_TAG, ORIENTATION_TAG = 0x13B, 0x112
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def url(server):
    with Program("recon", "ui", "--port=0", f"--server={server.address}") as program:
        yield program.first_words[1]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, url):
    with browser.new_page() as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: message.type == "error" and errors.append(message))
        page.goto(url)
        yield page
        assert errors == []


def open_photo(page, path):
    page.set_input_files("#file", path)
    expect(page.locator("#photo-name")).to_contain_text(path.name)


def click_button(page, name):
    page.get_by_role("button", name=name).click()


def download_image(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click(timeout=60_000)
    return PIL.Image.open(download.value.path())


def drag_pointer(page, *points):
    """Each point is in fractions of the photo's width and height."""
    bounds = page.locator("#frame").bounding_box()
    for index, (x, y) in enumerate(points):
        page.mouse.move(bounds["x"] + x * bounds["width"], bounds["y"] + y * bounds["height"])
        if index == 0:
            page.mouse.down()
    page.mouse.up()


def test_painted_scratch_is_removed_and_nothing_else_changes(page, tmp_path):
    clean = np.array(PIL.Image.open(SAMPLE_DIRECTORY / "coffee.png"))
    scratched = clean.copy()
    scratched[98:103, 120:240] = (0, 255, 0)
    exif = PIL.Image.Exif()
    exif.update({ARTIST_TAG: "Artist", ORIENTATION_TAG: 6})
    PIL.Image.fromarray(np.rot90(scratched)).save(tmp_path / "scan.png", exif=exif)
    open_photo(page, tmp_path / "scan.png")
    page.get_by_label("Remove objects").check()
    drag_pointer(page, (0.2, 0.25), (0.4, 0.25))
    drag_pointer(page, (0.8, 0.8))
    page.get_by_label("Erase").check()
    page.get_by_label("Brush size").fill("60")
    drag_pointer(page, (0.8, 0.8))
    page.get_by_label("Paint").check()
    drag_pointer(page, (0.5, 0.7), (0.6, 0.7))
    click_button(page, "Undo stroke")
    click_button(page, "Clear mask")
    page.keyboard.press("Control+z")
    click_button(page, "Restore")
    output = download_image(page)

    assert output.getexif()[ARTIST_TAG] == "Artist"
    rows, columns = np.nonzero((np.asarray(output) != scratched).any(axis=2))
    assert rows.min() > 85 and rows.max() < 115 and columns.min() > 105 and columns.max() < 255
    assert np.abs(np.asarray(output, float) - clean)[98:103, 120:240].mean() < 25


def test_preview_appears_and_cancel_ends_the_job(page, server):
    count = server.count_cancellations()
    open_photo(page, SAMPLE_DIRECTORY / "astronaut.png")
    page.get_by_label("Upscale").check()
    page.get_by_label("Factor").select_option("3")
    page.get_by_label("Quality").select_option("Best")
    click_button(page, "Restore")
    expect(page.locator("#after")).to_be_visible()
    expect(page.locator("#after")).to_have_js_property("naturalWidth", 768)
    expect(page.get_by_role("status")).to_contain_text("left")
    click_button(page, "Cancel")
    expect(page.get_by_role("status")).to_have_text("Cancelled.")
    expect(page.locator("#after")).to_be_hidden()
    wait_until(lambda: server.count_cancellations() == count + 1)


def test_second_step_equals_two_commands_and_the_kernel_is_shown(page, server, tmp_path):
    sharp, shaken, first, second = (tmp_path / f"{index}.png" for index in range(4))
    PIL.Image.open(SAMPLE_DIRECTORY / "astronaut.png").crop((120, 20, 376, 276)).save(sharp)
    kernel = ROOT / "scripts/demo/shake.txt"
    server.run_cli("degrade", sharp, "-o", shaken, "--kernel", kernel, "--noise=0.01", "--seed=1")
    server.run_cli("deblur", shaken, "-o", first)
    server.run_cli("upscale", first, "-o", second, "--factor=2")
    open_photo(page, shaken)
    click_button(page, "Restore")
    expect(page.get_by_role("img", name="The estimated blur kernel")).to_be_visible()
    expect(page.locator("#details")).to_contain_text("Noise")
    click_button(page, "Apply another step")
    page.get_by_label("Upscale").check()
    click_button(page, "Restore")
    np.testing.assert_array_equal(download_image(page), PIL.Image.open(second))
    page.get_by_label("Show at 100%").check()
    assert page.locator("#frame").bounding_box()["width"] == 512


def test_keyboard_paints_at_phone_width(page, photo_path, pixels):
    page.set_viewport_size({"width": 360, "height": 700})
    open_photo(page, photo_path)
    page.get_by_label("Remove objects").press("Space")
    page.get_by_role("application").press("Shift+ArrowRight")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("button", name="Restore").press("Enter")
    expect(page.get_by_role("link", name="Download")).to_be_focused()
    rows, columns = np.nonzero((np.asarray(download_image(page)) != pixels).any(axis=2))
    assert abs(rows.mean() - 31.5) < 1 and abs(columns.mean() - 41.3) < 1


@pytest.mark.parametrize(
    "event",
    [
        "new DragEvent('drop', {dataTransfer: data})",
        "new ClipboardEvent('paste', {clipboardData: data})",
    ],
)
def test_dropped_or_pasted_file_opens_and_its_name_stays_text(page, photo_path, event):
    script = f"""(bytes) => {{
        const data = new DataTransfer();
        data.items.add(new File([new Uint8Array(bytes)], '<i>a.png'));
        document.dispatchEvent({event});
    }}"""
    page.evaluate(script, list(photo_path.read_bytes()))
    expect(page.locator("#photo-name")).to_contain_text("<i>a.png, 80")
    page.evaluate(script, list(b"text"))
    expect(page.get_by_role("alert")).to_contain_text("is not an image")
    expect(page.get_by_role("button", name="Restore")).to_be_enabled()


@pytest.mark.parametrize(
    ("method", "path", "headers", "expected"),
    [
        ("GET", "/", {"Host": "localhost:1"}, 200),
        ("GET", "/", {"Host": "localhost.invalid"}, 403),
        ("POST", "/convert", {"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ("POST", "/convert", {"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ("POST", "/convert", {"Host": "a.invalid", "Origin": "http://a.invalid"}, 403),
        ("POST", "/reconstruct", {"Origin": "null"}, 403),
        ("POST", "/reconstruct", {}, 403),
    ],
)
def test_only_the_own_host_and_origin_are_served(url, method, path, headers, expected):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    connection.request(method, path, headers=headers)
    assert connection.getresponse().status == expected
    connection.close()
