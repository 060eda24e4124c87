// Keeps each [data-live] panel current over one WebSocket, which is open only while the page is in view.

const TAIL_ROWS = 200;
const SILENCE_MS = 4000; // The server says something every second or two.
const panels = [...document.querySelectorAll("[data-live]")];
const pulse = document.getElementById("pulse");
let socket = null;
let failures = 0;
let watchdog = null;
let currentAt = new Date();

// Change only what differs, so that focus and selected text survive an update.
function morph(current, wanted) {
  const fresh = [...wanted.childNodes];
  fresh.forEach((node, index) => {
    const old = current.childNodes[index];
    if (!old) current.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old.nodeType === Node.ELEMENT_NODE && old.cloneNode().isEqualNode(node.cloneNode())) morph(old, node);
    else old.replaceWith(node);
  });
  while (current.childNodes.length > fresh.length) current.lastChild.remove();
}

// A notice that comes or goes shifts what follows it, which is then replaced. The focus goes to its twin.
function keepingFocus(panel, change) {
  const identity = (element) => element.id || [element.tagName, element.getAttribute("href"), element.getAttribute("formaction")].join();
  const focused = panel.contains(document.activeElement) ? document.activeElement : null;
  change();
  if (!focused || focused.isConnected) return;
  [...panel.querySelectorAll("a, button, [tabindex]")].find((each) => identity(each) === identity(focused))?.focus({ preventScroll: true });
}

function update({ index, html }) {
  const panel = panels[index];
  const parsed = document.createElement("template");
  parsed.innerHTML = html;
  if (panel.dataset.mode === "tail") {
    panel.prepend(parsed.content);
    while (panel.children.length > TAIL_ROWS) panel.lastElementChild.remove();
  } else {
    keepingFocus(panel, () => morph(panel, parsed.content));
  }
}

// A [data-follows] part is fetched again when the panels change, or only when the element that it names does.
// It holds still while someone is about to act on a row, and catches up afterwards.
const behind = new Set();
const followers = () => [...document.querySelectorAll("[data-follows]")];
const leadOf = (part) => part.dataset.follows && document.querySelector(part.dataset.follows)?.textContent;
const isInUse = (part) => part.querySelector("tbody tr:hover, :checked, :focus");

function updateAll(updates) {
  const before = followers().map(leadOf);
  updates.forEach(update);
  followers().forEach((part, index) => {
    if (part.dataset.follows ? leadOf(part) !== before[index] : updates.length) behind.add(part.id);
    if (!behind.has(part.id) || isInUse(part)) return;
    behind.delete(part.id);
    htmx.trigger(part, "follow");
  });
}

document.addEventListener("htmx:beforeSwap", (event) => {
  const part = event.target;
  if (!part.matches("[data-follows]") || !(isInUse(part) || event.detail.xhr.status !== 200)) return;
  event.preventDefault();
  behind.add(part.id);
});

// With a problem, the figures are marked as old.
function show(problem, text = "Not updating") {
  if (!problem) currentAt = new Date();
  Object.assign(pulse, { hidden: false, textContent: problem ? text : "Live" }).dataset.state = problem ? "stale" : "live";
  document.body.classList.toggle("stale", Boolean(problem));
  const notice = document.getElementById("stale");
  const sentence = `${problem} The figures here are as of ${currentAt.toISOString().slice(11, 19)} UTC.`;
  notice.hidden = !problem;
  if (problem && notice.lastElementChild.textContent !== sentence) notice.lastElementChild.textContent = sentence;
}

function expectNews() {
  clearTimeout(watchdog);
  watchdog = setTimeout(() => show("The server does not answer."), SILENCE_MS);
}

function connect() {
  if (socket || document.hidden) return;
  const address = new URL(pulse.dataset.socket, location.href);
  address.protocol = address.protocol.replace("http", "ws");
  socket = new WebSocket(address);
  expectNews();
  socket.onopen = () => socket.send(JSON.stringify(panels.map((panel) => panel.dataset.live)));
  socket.onmessage = ({ data }) => {
    const { updates, problem } = JSON.parse(data);
    failures = 0;
    expectNews();
    updateAll(updates);
    show(problem);
  };
  socket.onclose = ({ code }) => {
    socket = null;
    if (code === 4401) return location.reload();
    clearTimeout(watchdog);
    if (!document.hidden) show("The server does not answer.", "Reconnecting");
    setTimeout(connect, Math.min(500 * 2 ** failures++, 10000));
  };
}

if (panels.length) {
  connect();
  const tailing = panels.some((panel) => panel.dataset.mode === "tail");
  document.addEventListener("visibilitychange", () => {
    if (!document.hidden) connect();
    else if (!tailing) socket?.close();
  });
}
