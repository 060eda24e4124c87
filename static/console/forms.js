// What every form gets: it is sent once, it survives a new login, and it may offer suggestions.

const DRAFT = "waypost-draft";
const NOT_KEPT = new Set(["csrfmiddlewaretoken", "once", "url"]);

// The server acts once anyway. But the answer to a second click would replace the first, which may show a token.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (form.dataset.sent) return event.preventDefault();
  form.dataset.sent = "yes";
  setTimeout(() => delete form.dataset.sent, 10000); // in case the user has stopped the page from loading
  keepDraft(form);
});
addEventListener("pageshow", () => document.querySelectorAll("form[data-sent]").forEach((form) => delete form.dataset.sent));

function typedFields(form) {
  const isTyped = ({ name, type }) => name && !NOT_KEPT.has(name) && !["password", "file", "submit", "fieldset"].includes(type);
  return [...form.elements].filter(isTyped);
}

// If the session has ended, the login comes next. After it the user is back here, with what they had typed.
function keepDraft(form) {
  if (!form.matches("main:not(.gate) form.card")) return;
  const fields = typedFields(form).map(({ name, value, checked }) => ({ name, value, checked }));
  try {
    sessionStorage.setItem(DRAFT, JSON.stringify({ page: location.href, fields }));
  } catch {} // It is too large to keep.
}

function restoreDraft() {
  const draft = JSON.parse(sessionStorage.getItem(DRAFT));
  if (!draft) return;
  if (document.querySelector("main.gate")) return sessionStorage.setItem(DRAFT, JSON.stringify({ ...draft, interrupted: true }));
  sessionStorage.removeItem(DRAFT);
  const form = document.querySelector("main form.card");
  if (!(form && draft.interrupted && draft.page === location.href)) return;
  for (const field of typedFields(form)) {
    const isTick = field.type === "checkbox";
    const kept = draft.fields.find(({ name, value }) => name === field.name && (!isTick || value === field.value));
    const part = isTick ? "checked" : "value";
    if (!kept || field[part] === kept[part]) continue;
    field[part] = kept[part];
    field.closest("details")?.toggleAttribute("open", true);
  }
  const text = "Your session had ended, so this was not sent. What you typed is here again.";
  form.before(Object.assign(document.createElement("div"), { className: "notice warning", role: "status", textContent: text }));
}
restoreDraft();

async function suggest({ target: input }) {
  if (!input.matches?.("[data-suggest]")) return;
  if (!input.list) {
    input.after(Object.assign(document.createElement("datalist"), { id: `${input.id}-suggestions` }));
    input.setAttribute("list", `${input.id}-suggestions`);
  }
  const address = new URL(input.dataset.suggest, location.href);
  const typed = input.value;
  address.searchParams.set("q", typed);
  // What a name may be bound to depends on the kind that is chosen beside it.
  if (input.name === "target") address.searchParams.set("type", input.form.elements.type.value);
  const names = await fetch(address).then((answer) => answer.json()).catch(() => []);
  if (input.value === typed) input.list.replaceChildren(...names.map((name) => new Option(name)));
}
document.addEventListener("input", suggest);
document.addEventListener("focusin", suggest);
