// Keeps each [data-live] panel current over one WebSocket, which is open only while the page is in view.

const TAIL_ROWS = 200;
const panels = [...document.querySelectorAll("[data-live]")];
const pulse = document.getElementById("pulse");
let socket = null;
let failures = 0;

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

function update({ index, html }) {
  const panel = panels[index];
  const parsed = document.createElement("template");
  parsed.innerHTML = html;
  if (panel.dataset.mode === "tail") {
    panel.prepend(parsed.content);
    while (panel.children.length > TAIL_ROWS) panel.lastElementChild.remove();
  } else {
    morph(panel, parsed.content);
  }
  panel.dispatchEvent(new CustomEvent("live:updated", { bubbles: true }));
}

function show(state, text) {
  Object.assign(pulse, { hidden: false, textContent: text }).dataset.state = state;
}

function connect() {
  if (socket || document.hidden) return;
  const address = new URL(pulse.dataset.socket, location.href);
  address.protocol = address.protocol.replace("http", "ws");
  socket = new WebSocket(address);
  socket.onopen = () => socket.send(JSON.stringify(panels.map((panel) => panel.dataset.live)));
  socket.onmessage = ({ data }) => {
    const { updates, problem } = JSON.parse(data);
    failures = 0;
    updates.forEach(update);
    show(problem ? "stale" : "live", problem ? "Not updating" : "Live");
    pulse.title = problem ?? "";
  };
  socket.onclose = ({ code }) => {
    socket = null;
    if (code === 4401) return location.reload();
    show("stale", "Reconnecting");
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
