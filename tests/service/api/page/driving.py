"""The playground as a visitor works it."""

from playwright.sync_api import expect


def settled(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    return page


def visit(page, server, task=""):
    page.goto(f"{server.url}/#{task}")
    return settled(page)


def type_into(page, label, text):
    page.get_by_label(label, exact=True).fill(str(text))
    settled(page)


def paste(page, text):
    page.get_by_label("JSON", exact=True).check()
    type_into(page, "The request as JSON", text)


def column(page, model, part):
    """What the board shows for a model, by offer: its `rank` or its `value`."""
    offers = page.locator("#board tbody th").all_text_contents()
    cells = page.locator(f"#board .share[data-model={model}] .{part}").all_text_contents()
    return dict(zip(offers, cells, strict=True))


def percents(shares):
    return {str(id_): f"{share:.1%}" for id_, share in shares.items()}
