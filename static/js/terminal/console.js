// The console: a workspace's terminals as tabs, or the one terminal of a share link, and the tools around them.
import { confirmed } from "../confirm.js";
import { toast } from "../toasts.js";
import { Pane } from "./pane.js";
import { searchBar } from "./search.js";

const FONT_SIZES = { least: 9, usual: 14, most: 28 };

const root = document.querySelector(".console");
const part = (name) => root.querySelector(`[data-part="${name}"]`);
const { socketPath, listPath } = root.dataset;
const readOnly = "readOnly" in root.dataset;
const lastTabKey = `roost.terminal:${socketPath}`;
/** By name, in the order of the tabs. A terminal has no pane until its tab is first chosen. */
const tabs = new Map();
let current;
let fontSize = Number(localStorage.getItem("roost.fontSize")) || FONT_SIZES.usual;

const currentPane = () => tabs.get(current)?.pane;
const openSearch = searchBar(part("search"), currentPane);

function addTab(name) {
  if (tabs.has(name)) return;
  const element = part("tab").content.firstElementChild.cloneNode(true);
  const [label, closer] = element.children;
  label.textContent = name;
  label.addEventListener("click", () => choose(name));
  closer?.setAttribute("aria-label", `Close ${name}`);
  closer?.addEventListener("click", () => end(name));
  part("tabs").append(element);
  tabs.set(name, { element });
}

function removeTab(name) {
  const { element, pane } = tabs.get(name);
  element.remove();
  pane?.dispose();
  tabs.delete(name);
}

function choose(name) {
  addTab(name);
  current = name;
  if (listPath) localStorage.setItem(lastTabKey, name);
  for (const [other, { element, pane }] of tabs) {
    element.firstElementChild.ariaCurrent = other === name;
    if (pane) pane.element.hidden = other !== name;
  }
  const tab = tabs.get(name);
  tab.pane ??= newPane(name);
  tab.pane.terminal.focus();
  showStatus();
}

function newPane(name) {
  const pane = new Pane(part("screen"), listPath ? socketPath + name : socketPath, { fontSize, readOnly });
  pane.addEventListener("change", showStatus);
  pane.addEventListener("search", openSearch);
  pane.addEventListener("attached", listTabs);
  return pane;
}

function showStatus() {
  const { status = "none", text = "No terminal is open.", title = "" } = currentPane() ?? {};
  if (root.dataset.status !== status) document.body.dispatchEvent(new Event("changed"));
  root.dataset.status = status;
  part("status").textContent = text;
  part("title").textContent = title;
  part("reconnect").hidden = status !== "closed";
  for (const button of root.querySelectorAll("[data-needs-terminal]")) button.disabled = status === "none";
}

/** Shows the terminals that other browsers and programs have opened. Asking does not wake the workspace. */
async function listTabs() {
  const response = listPath && (await fetch(listPath, { headers: { "HX-Request": "true" } }).catch(() => null));
  if (!response?.ok) return;
  const { names } = await response.json();
  names.forEach(addTab);
  for (const [name, { pane }] of tabs) if (!pane && names.length && !names.includes(name)) removeTab(name);
}

async function end(name) {
  if (tabs.get(name).pane?.status !== "closed") {
    if (!(await confirmed(`Close ${name}? This ends the programs that run in it.`))) return;
    const headers = { ...JSON.parse(document.body.getAttribute("hx-headers")), "HX-Request": "true" };
    const response = await fetch(`${listPath}${name}/close/`, { method: "POST", headers }).catch(() => null);
    if (!response?.ok && response?.status !== 404) return toast((await response?.text()) || "Roost cannot be reached.");
  }
  removeTab(name);
  if (name !== current) return;
  if (tabs.size) choose([...tabs.keys()].at(-1));
  else showStatus();
}

function changeFontSize(step) {
  fontSize = Math.min(Math.max(fontSize + step, FONT_SIZES.least), FONT_SIZES.most);
  localStorage.setItem("roost.fontSize", fontSize);
  for (const { pane } of tabs.values()) if (pane) pane.terminal.options.fontSize = fontSize;
  currentPane()?.fit();
}

const actions = {
  search: openSearch,
  smaller: () => changeFontSize(-1),
  larger: () => changeFontSize(1),
  reconnect() {
    currentPane().connect();
    currentPane().terminal.focus();
  },
  async fullscreen() {
    if (document.fullscreenElement) return document.exitFullscreen();
    await root.requestFullscreen();
    currentPane()?.terminal.focus();
    navigator.keyboard?.lock(["Escape", "KeyW", "KeyT", "KeyN"]);
  },
  new() {
    let number = tabs.size + 1;
    while (tabs.has(`shell-${number}`)) number++;
    const dialog = document.getElementById("new-terminal");
    const field = dialog.querySelector("input");
    field.value = `shell-${number}`;
    dialog.returnValue = "";
    dialog.addEventListener("close", () => dialog.returnValue === "open" && choose(field.value), { once: true });
    dialog.showModal();
    field.select();
  },
  async share() {
    await htmx.ajax("GET", `${listPath}${current}/shares/`, "#shares");
    document.getElementById("share-terminal").showModal();
  },
};
root.addEventListener("click", ({ target }) => actions[target.closest("[data-action]")?.dataset.action]?.());

// A page cannot keep Ctrl+W, which deletes a word in a shell, from closing the tab. It can have the browser ask.
let controlHeld = false;
for (const type of ["keydown", "keyup"]) {
  addEventListener(type, ({ ctrlKey, target }) => (controlHeld = ctrlKey && part("screen").contains(target)), true);
}
addEventListener("beforeunload", (event) => controlHeld && event.preventDefault());

// Not before the console is shown, or a visit to another tab of the page would wake the workspace.
const shown = new ResizeObserver(async () => {
  if (!root.offsetParent) return;
  shown.disconnect();
  await listTabs();
  const last = localStorage.getItem(lastTabKey);
  const [first] = tabs.keys();
  choose(root.dataset.name ?? (tabs.has(last) ? last : (first ?? last ?? "main")));
  addEventListener("focus", listTabs);
});
shown.observe(root);
