// Keeps a page live. It fetches the page again and changes only what differs, so focus, scroll
// and typed text stay as they are. Every page also works without it.
"use strict";

const REFRESH_MS = 2000;
const TIMEOUT_MS = 30000;
const STATE_WORDS = { live: "Live", paused: "Frozen", offline: "Offline", retrying: "Retrying" };
const toggle = document.getElementById("live");
const notice = document.getElementById("offline");
let paused = false;
let version = null;
let shownAt = new Date();
let timer = null;
let fetching = false;
let trouble = null;

const keyOf = (node) => node.dataset?.key ?? (node.getAttribute?.("id") || null);

function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("input, select:focus")) return;
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

function morphChildren(old, fresh) {
  const kindOf = (node) => `${node.nodeName} ${keyOf(node)}`;
  const spare = new Map();
  for (const node of old.childNodes) {
    if (!spare.has(kindOf(node))) spare.set(kindOf(node), []);
    spare.get(kindOf(node)).push(node);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const kept = spare.get(kindOf(node))?.shift();
    if (kept) morph(kept, node);
    return kept ?? node;
  });
  for (const nodes of spare.values()) nodes.forEach((node) => node.remove());
  wanted.forEach((node, place) => {
    if (old.childNodes[place] !== node) old.insertBefore(node, old.childNodes[place] ?? null);
  });
}

function show(page) {
  const focused = document.activeElement;
  morph(document.querySelector("main"), page.querySelector("main"));
  morph(document.getElementById("pages"), page.getElementById("pages"));
  document.title = page.title;
  // A row that changed places was taken out and put back, which drops the focus.
  if (focused?.isConnected && document.activeElement !== focused) {
    focused.focus({ preventScroll: true });
  }
}

// An error page is fetched again like any other, since what it lacks may yet come.
function currentState() {
  const problem = document.getElementById("problem");
  if (paused) return "paused";
  if (trouble || problem?.dataset.status >= 500) return "offline";
  return problem ? "retrying" : "live";
}

function showState() {
  const state = currentState();
  const words = trouble ? `${trouble} This is how it stood at ${shownAt.toLocaleTimeString()}.` : "";
  if (notice.textContent !== words) notice.textContent = words;
  toggle.dataset.state = state;
  toggle.textContent = STATE_WORDS[state];
  toggle.title = paused ? "Update this page again" : "Stop updating this page";
}

// Returns what went wrong, if anything. In an outage the last good page stays, and says so.
async function update() {
  const reply = await fetch(location.href, {
    cache: "no-store",
    headers: version ? { "If-None-Match": version } : {},
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (reply.status !== 304) {
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (paused) return null;
    const cause = page.getElementById("trouble");
    if (reply.status >= 500 && !document.getElementById("trouble")) return cause.textContent;
    show(page);
    version = reply.headers.get("ETag");
  }
  shownAt = new Date();
  return null;
}

async function tick() {
  clearTimeout(timer);
  if (fetching || paused || document.hidden) return;
  fetching = true;
  trouble = await update().catch(() => "The console does not answer.");
  fetching = false;
  showState();
  timer = setTimeout(tick, REFRESH_MS);
}

toggle.addEventListener("click", () => {
  paused = !paused;
  showState();
  tick();
});
document.addEventListener("visibilitychange", tick);
document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  const isBusy = event.target.closest("input, select") || event.ctrlKey || event.metaKey;
  if (event.key === "/" && search && !isBusy) {
    event.preventDefault();
    search.focus();
  }
});
toggle.hidden = false;
showState();
timer = setTimeout(tick, REFRESH_MS);
