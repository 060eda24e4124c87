"""Checks a page's accessibility with axe."""

from tests.support import npm

# The rules whose outcome depends on the theme or the width.
_BY_LOOK = [
    "color-contrast", "link-in-text-block", "scrollable-region-focusable", "button-name",
    "link-name",
]  # fmt: skip
_RUN = """async (runOnly) => {
    const options = { resultTypes: ["violations"], ...(runOnly && { runOnly }) };
    const { violations } = await axe.run(options);
    const grave = violations.filter((each) => ["serious", "critical"].includes(each.impact));
    return grave.flatMap((each) => each.nodes.map((node) => `${each.id}: ${node.html}`));
}"""


def serious_faults(page):
    """Light and wide, then dark on a phone, which is how the page is left."""
    page.evaluate(npm.installed("axe-core/axe.min.js").read_text() + "; null")
    faults = []
    for scheme, width, rules in (("light", 1280, None), ("dark", 380, _BY_LOOK)):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        faults += page.evaluate(_RUN, rules)
    return faults
