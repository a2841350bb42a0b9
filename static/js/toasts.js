const SHOWN_MS = 10_000;

export function toast(message) {
  const toasts = document.getElementById("toasts");
  if ([...toasts.children].some((shown) => shown.textContent === message)) return;
  const notice = Object.assign(document.createElement("div"), { className: "notice error", textContent: message });
  notice.addEventListener("click", () => notice.remove());
  setTimeout(() => notice.remove(), SHOWN_MS);
  toasts.append(notice);
}
