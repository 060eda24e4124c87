// Conveniences: shortcuts, the theme, ticking rows, copying and menus.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function remember(name, value) {
  document.cookie = `${name}=${value}; path=/; max-age=31536000; samesite=lax`;
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  remember("waypost_theme", root.dataset.theme);
}

async function copy(button) {
  const source = document.getElementById(button.dataset.copy);
  getSelection().selectAllChildren(source);
  // The clipboard exists only on HTTPS and loopback; elsewhere the text is left selected.
  await navigator.clipboard?.writeText(source.textContent);
}

function countTicks() {
  for (const scope of all("[data-scope]")) {
    const ticked = all("[name=ticket]:checked", scope.closest("form")).length;
    scope.textContent = ticked ? `${ticked} ticked:` : scope.dataset.scope;
  }
}

function stepThroughRows(by) {
  const links = all("main tbody tr").map((row) => row.querySelector("a")).filter(Boolean);
  const current = links.findIndex((link) => link.closest("tr").contains(document.activeElement));
  links[Math.max(0, Math.min(links.length - 1, current + by))]?.focus();
}

const SHORTCUTS = {
  "/": () => document.getElementById("jump")?.focus(),
  j: () => stepThroughRows(1),
  k: () => stepThroughRows(-1),
  x: () => document.activeElement.closest("tr")?.querySelector("[name=ticket]")?.click(),
};

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") all(".menu[open]").forEach((menu) => (menu.open = false));
  const typing = event.target.matches("textarea, select, input:not([type=checkbox])");
  if (typing || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(SHORTCUTS, event.key)) return;
  event.preventDefault();
  SHORTCUTS[event.key]();
});

document.addEventListener("click", ({ target }) => {
  all(".menu[open]").forEach((menu) => (menu.open = menu.contains(target)));
  if (target.closest("[data-switch-theme]")) switchTheme();
  if (target.closest("[data-copy]")) copy(target.closest("[data-copy]"));
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-tick-all]")) all("[name=ticket]", target.form).forEach((box) => (box.checked = target.checked));
  countTicks();
});
addEventListener("pageshow", countTicks);

// A search goes in steps, each of which asks for the next. Cancelling is not asking.
document.addEventListener("click", ({ target }) => {
  const steps = target.closest("[data-cancel], [data-continue]")?.closest(".steps");
  if (!steps) return;
  if (!steps.classList.toggle("cancelled")) htmx.trigger(steps.querySelector(".step"), "continue");
  steps.querySelector(steps.matches(".cancelled") ? "[data-continue]" : "[data-cancel]").focus();
});

document.addEventListener("htmx:beforeRequest", (event) => event.target.closest(".cancelled") && event.preventDefault());

// On a narrow screen the navigation scrolls sideways: bring the current entry into view.
for (const current of all(".rail [aria-current], .tabs [aria-current]")) {
  current.parentElement.scrollLeft = current.offsetLeft - innerWidth / 3;
}
