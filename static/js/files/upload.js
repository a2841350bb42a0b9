// Uploads files one after another, each as the raw body of a request. An item without a file is a folder.
import { confirmed } from "../confirm.js";
import { toast } from "../toasts.js";

const progress = document.getElementById("files-progress");
const headers = { ...JSON.parse(document.body.getAttribute("hx-headers")), "HX-Request": "true" };
let queue = Promise.resolve();

export const chosen = (files) => [...files].map((file) => ({ path: file.name, file }));

export async function dropped({ items, files }) {
  const entries = [...items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  return entries.length ? (await Promise.all(entries.map(walk))).flat() : chosen(files);
}

async function walk(entry) {
  const path = entry.fullPath.slice(1);
  if (entry.isFile) return [{ path, file: await new Promise((resolve, reject) => entry.file(resolve, reject)) }];
  const reader = entry.createReader();
  let found = [{ path: `${path}/` }];
  // A browser hands over a hundred entries at a time.
  for (let batch; (batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) {
    found = found.concat(...(await Promise.all(batch.map(walk))));
  }
  return found;
}

export function upload(routes, folder, items) {
  queue = queue
    .then(() => sendAll(routes, folder, items))
    .catch((error) => error.name === "AbortError" || toast(error.message))
    .finally(() => (progress.hidden = true));
  return queue;
}

addEventListener("beforeunload", (event) => progress.hidden || event.preventDefault());

async function sendAll(routes, folder, items) {
  const at = (route, path) => `${route}?${new URLSearchParams({ path })}`;
  const tops = new URLSearchParams([...new Set(items.map(({ path }) => path.split("/")[0]))].map((top) => ["name", top]));
  const { names } = JSON.parse(await request("POST", at(routes.taken, folder), tops));
  const which = names.length > 3 ? `${names.length} of these` : names.join(", ");
  if (names.length && !(await confirmed(`This folder has ${which} already. Replace the files of the same name?`))) return;

  const bar = Object.assign(progress.querySelector("progress"), { value: 0 });
  bar.max = items.reduce((sum, { file }) => sum + (file?.size ?? 0), 1);
  progress.hidden = false;
  for (const [index, { path, file }] of items.entries()) {
    const before = bar.value;
    progress.querySelector("span").textContent = `Uploading ${path} (${index + 1} of ${items.length})`;
    await request("PUT", at(routes.upload, `${folder}/${path}`), file, ({ loaded }) => (bar.value = before + loaded));
  }
}

// Not `fetch`, which tells nothing of an upload's progress.
function request(method, url, body, onProgress) {
  return new Promise((resolve, reject) => {
    const xhr = new XMLHttpRequest();
    xhr.open(method, url);
    for (const header of Object.entries(headers)) xhr.setRequestHeader(...header);
    xhr.upload.onprogress = onProgress;
    xhr.onload = () => {
      const explained = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
      if (xhr.status < 300) resolve(xhr.responseText);
      else reject(new Error(`The upload stopped. ${explained ? xhr.responseText : `HTTP ${xhr.status}.`}`));
    };
    xhr.onerror = () => reject(new Error("The upload was cut off. Check your connection, and the room on the disk."));
    xhr.onabort = () => reject(new DOMException("Cancelled", "AbortError"));
    progress.querySelector("button").onclick = () => xhr.abort();
    xhr.send(body);
  });
}
