// Keeps a page current. It changes only what differs, so focus, selection and open sections stay as they are.
"use strict";

const PAUSE_MS = Number(document.querySelector("main").dataset.live) * 1000;

function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.nodeName === "FORM" || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((node) => node.id));
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
  wanted.forEach((node, place) => {
    const present = old.childNodes[place];
    if (present && (present.id || "") === (node.id || "")) return morph(present, node);
    const twin = node.id && [...old.children].find((child) => child.id === node.id);
    old.insertBefore(twin || node, present || null);
    if (twin) morph(twin, node);
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

async function refresh() {
  const response = await fetch(location.href, { headers: { Accept: "text/html" } });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (response.status >= 500 || !page.querySelector("main")) throw new Error(response.statusText);
  document.title = page.title;
  morph(document.querySelector("main"), page.querySelector("main"));
}

// A log grows at its end, so only what is new is fetched.
async function follow(log) {
  const response = await fetch(`${location.pathname}.json?at=${log.dataset.end}`);
  if (!response.ok) throw new Error(response.statusText);
  const { window: part, running } = await response.json();
  if (part.end < part.size) return location.reload();
  const atBottom = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  if (part.text) log.append(part.text);
  while (log.textContent.length > 1e6 && log.childNodes.length > 1) log.firstChild.remove();
  log.dataset.end = part.end;
  if (atBottom) log.scrollTop = log.scrollHeight;
  if (!running) {
    delete log.dataset.follow;
    document.getElementById("following").remove();
  }
}

async function keepUp() {
  const log = document.getElementById("log");
  if (log && !("follow" in log.dataset)) return;
  if (!document.hidden) {
    const offline = document.getElementById("offline");
    await (log ? follow(log) : refresh()).then(
      () => (offline.hidden = true),
      () => (offline.hidden = false),
    );
  }
  setTimeout(keepUp, PAUSE_MS);
}

const shown = document.getElementById("log");
if (shown) {
  const found = shown.querySelector("mark.here");
  shown.scrollTop = found ? found.offsetTop - shown.clientHeight / 3 : "tail" in shown.dataset ? shown.scrollHeight : 0;
}
if (PAUSE_MS) setTimeout(keepUp, PAUSE_MS);
