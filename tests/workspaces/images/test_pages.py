"""The Images page, in a browser."""

from playwright.sync_api import expect

from tests.support.browsing import complaints_of, confirm, sign_in


def test_pull_build_watch_and_delete(image_stack, registry, page):
    sign_in(page, image_stack, image_stack.new_team())
    complaints, images = complaints_of(page), page.get_by_role("navigation", name="Main").get_by_text("Images")

    images.click()
    page.get_by_label("Name", exact=True).fill("tools/box")
    page.get_by_label("Reference").fill(f"{registry.address}/busybox")
    page.get_by_role("button", name="Pull image").click()
    expect(page.get_by_role("status")).to_contain_text("Ready")

    images.click()
    page.get_by_role("link", name="Build", exact=True).click()
    page.get_by_label("Name", exact=True).fill("slow")
    page.get_by_label("Dockerfile").fill("FROM tools/box\nONBUILD RUN true")
    page.get_by_role("button", name="Build image").click()
    expect(page.get_by_text("Line 2: ONBUILD is not supported")).to_be_visible()
    page.get_by_label("Dockerfile").fill("FROM tools/box\nRUN seq 60; echo '<b>'$((6 * 7)); sleep 600")
    page.get_by_role("button", name="Build image").click()
    expect(page.get_by_role("log")).to_contain_text("60\n<b>42")
    expect(page.get_by_role("status")).to_contain_text("Step 2/2")
    page.get_by_role("button", name="Cancel build").click()
    confirm(page)
    expect(page.get_by_role("status")).to_contain_text("Cancelled")

    images.click()
    page.get_by_role("row", name="tools/box").get_by_role("button", name="Delete").click()
    confirm(page)
    expect(page.get_by_text("tools/box is deleted.")).to_be_visible()
    assert complaints == []
