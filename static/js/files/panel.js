// The files panel: naming, the editor's unsaved text, and dropping. The server draws the rest.
import { confirmed } from "../confirm.js";
import { chosen, dropped, upload } from "./upload.js";

const panel = document.getElementById("files");
const view = document.getElementById("files-view");
const naming = document.getElementById("files-naming");
const chooser = document.getElementById("files-chooser");
const editor = () => document.getElementById("files-editor");
const folder = () => view.querySelector("[data-folder]")?.dataset.folder;
const unsaved = () => editor()?.hasAttribute("data-unsaved");
const refresh = () => htmx.trigger(document.body, "files-changed");

view.addEventListener("click", ({ target }) => {
  if (target.closest("[data-choose]")) chooser.click();
  const asked = target.closest("[data-naming]")?.dataset;
  if (!asked) return;
  const form = naming.querySelector("form");
  naming.querySelector("h2").textContent = asked.naming;
  form.elements.name.value = asked.name ?? "";
  form.onsubmit = () => htmx.ajax("POST", asked.url, { source: form, target: view });
  naming.showModal();
  form.elements.name.select();
});

view.addEventListener("input", () => {
  if (!editor()) return;
  editor().toggleAttribute("data-unsaved", true);
  view.querySelector("[data-saved]").textContent = "Not saved";
});
view.addEventListener("keydown", (event) => {
  if (event.key !== "s" || !(event.ctrlKey || event.metaKey) || !editor()) return;
  event.preventDefault();
  if (!editor().elements.text.readOnly) editor().requestSubmit();
});
view.addEventListener("htmx:confirm", async (event) => {
  if (!unsaved() || event.target === editor()) return;
  event.preventDefault();
  if (await confirmed("Leave this file? Your changes are not saved.")) event.detail.issueRequest(true);
});
addEventListener("beforeunload", (event) => unsaved() && event.preventDefault());

// A save redraws the editor. What was typed meanwhile, and the place in the text, must outlast that.
let sent, kept, hadFocus;
view.addEventListener("htmx:beforeRequest", ({ target }) => {
  if (target === editor()) sent = target.elements.text.value;
});
view.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const text = detail.requestConfig.elt === editor() && editor().elements.text;
  kept = text && { value: text.value, start: text.selectionStart, end: text.selectionEnd, top: text.scrollTop };
  hadFocus = view.contains(document.activeElement);
});
view.addEventListener("htmx:afterSwap", () => {
  const text = editor()?.elements.text;
  if (kept && text) {
    if (kept.value !== sent) {
      text.value = kept.value;
      text.dispatchEvent(new Event("input", { bubbles: true }));
    }
    text.setSelectionRange(kept.start, kept.end);
    text.scrollTop = kept.top;
  }
  if (hadFocus) (text ?? view.querySelector("[data-here]"))?.focus({ preventScroll: true });
});

addEventListener("hashchange", () => location.hash === "#files" && refresh());

async function send(items) {
  await upload(panel.dataset, folder() ?? "~", await items);
  refresh();
}
chooser.addEventListener("change", () => {
  send(chosen(chooser.files));
  chooser.value = "";
});

// On the whole page: a file dropped beside the panel would make the browser leave it, and its terminals.
const carriesFiles = (event) => event.dataTransfer.types.includes("Files");
document.addEventListener("dragover", (event) => {
  if (!carriesFiles(event)) return;
  event.preventDefault();
  panel.classList.add("dropping");
});
document.addEventListener("dragleave", (event) => event.relatedTarget || panel.classList.remove("dropping"));
document.addEventListener("drop", (event) => {
  if (!carriesFiles(event)) return;
  event.preventDefault();
  panel.classList.remove("dropping");
  location.hash = "files";
  send(dropped(event.dataTransfer));
});
