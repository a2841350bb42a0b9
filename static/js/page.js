// What every page has: errors as toasts, confirmations, live parts, menus and copy buttons.
import { confirmed } from "./confirm.js";
import { toast } from "./toasts.js";

const DOUBLE_CLICK_MS = 2000;

let leaving = false;
document.addEventListener("htmx:beforeOnLoad", ({ detail: { xhr } }) => {
  leaving ||= Boolean(xhr.getResponseHeader("HX-Redirect"));
});
window.addEventListener("pageshow", () => (leaving = false));

document.addEventListener("htmx:responseError", ({ detail: { xhr, elt } }) => {
  // What the page shows is gone, or closed to this user. A fresh load says which,
  // unless the user is deleting it from here: a reload would cancel the way to the next page.
  if (elt.matches("[data-live='subject']") && [403, 404].includes(xhr.status)) {
    if (!leaving && !document.querySelector("[hx-post].htmx-request")) location.reload();
    return;
  }
  const explained = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
  toast(explained ? xhr.responseText : `That did not work (HTTP ${xhr.status}). Reload the page and try again.`);
});
document.addEventListener("htmx:sendError", () => toast("Roost cannot be reached. Check your connection."));

document.addEventListener("htmx:confirm", async (event) => {
  const { question, issueRequest } = event.detail;
  if (!question) return;
  event.preventDefault();
  if (await confirmed(question)) issueRequest(true);
});

// An element with data-live polls. It rests while nobody can see it or a question is open, and it is redrawn only
// when it has changed, which keeps the focus and the selection.
const lastDrawn = new WeakMap();
const isAsking = () => Boolean(document.querySelector("#confirm[open]"));
document.addEventListener("htmx:beforeRequest", (event) => {
  const { elt } = event.detail;
  if (!elt.matches("[data-live]")) return;
  if (document.hidden || !elt.offsetParent || isAsking()) event.preventDefault();
});
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const { requestConfig, serverResponse } = detail;
  if (!requestConfig.elt.matches("[data-live]")) return;
  // A poll may have left before the question opened. Replacing the button that asked would drop the answer.
  if (lastDrawn.get(requestConfig.elt) === serverResponse || isAsking()) detail.shouldSwap = false;
  else lastDrawn.set(requestConfig.elt, serverResponse);
});

document.addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
  const button = target.closest("[data-copy]");
  if (button) copy(button);
  target.closest("[data-close]")?.closest("dialog").close();
});

// A double click must not make two of anything.
const lastSent = new WeakMap();
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.timeStamp - lastSent.get(event.target) < DOUBLE_CLICK_MS) event.preventDefault();
  else lastSent.set(event.target, event.timeStamp);
});

document.addEventListener("keydown", ({ key }) => {
  const menu = key === "Escape" && document.querySelector(".menu[open]");
  if (!menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

async function copy(button) {
  const source = document.getElementById(button.dataset.copy);
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    // Browsers keep the clipboard from pages served over plain HTTP.
    getSelection().selectAllChildren(source);
    button.textContent = "Press Ctrl+C";
  }
}
