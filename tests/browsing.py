"""Reading and working a report in a browser."""

import pytest

in_both_browsers = pytest.mark.parametrize("browser", ["chromium", "firefox-esr"], indirect=True)


def column(page, table, title):
    titles = page.locator(f"{table} th").all_text_contents()
    return page.locator(f"{table} td:nth-child({titles.index(title) + 1})").all_text_contents()


def found(page, table, text, title):
    """A column of the rows that a search finds."""
    page.fill(f"{table} input", text)
    cells = column(page, table, title)
    page.fill(f"{table} input", "")
    return cells


def saved_figure(page, figure):
    """The SVG that the camera button saves."""
    return page.evaluate(f"Plotly.toImage('{figure}', {{format: 'svg', imageDataOnly: true}})")


def drag(page, figure, start, end):
    """Drag across a figure's first panel, between two distances from its left edge."""
    panel = page.locator(f"{figure} .nsewdrag").first
    panel.scroll_into_view_if_needed()
    box = panel.bounding_box()
    page.mouse.move(box["x"] + start, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + end, box["y"] + 50, steps=3)
    page.mouse.up()
