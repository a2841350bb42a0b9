// One terminal on the screen: xterm.js, joined to a connection.
import { FitAddon } from "../../vendor/xterm-fit/addon-fit.mjs";
import { SearchAddon } from "../../vendor/xterm-search/addon-search.mjs";
import { Unicode11Addon } from "../../vendor/xterm-unicode11/addon-unicode11.mjs";
import { WebLinksAddon } from "../../vendor/xterm-web-links/addon-web-links.mjs";
import { Terminal } from "../../vendor/xterm/xterm.mjs";
import { Connection } from "./connection.js";

const PALETTE = {
  foreground: "#edeae5", cursor: "#f5875a", selectionBackground: "#f5875a55",
  black: "#2f2d2a", red: "#f47067", green: "#5ccb8c", yellow: "#e8b44f",
  blue: "#7c9cff", magenta: "#d593f0", cyan: "#56c8d0", white: "#d5d1ca",
  brightBlack: "#8d887f", brightRed: "#ff938a", brightGreen: "#84e3ab", brightYellow: "#f7d07c",
  brightBlue: "#a3baff", brightMagenta: "#e7b6fa", brightCyan: "#8ae1e6", brightWhite: "#ffffff",
};
const RESET = "\x18\x1bc"; // the first byte cancels a sequence that was cut short
const encoder = new TextEncoder();

/** Fires "change" when its `status`, `text` or `title` does, "attached", and "search" for that shortcut. */
export class Pane extends EventTarget {
  element = Object.assign(document.createElement("div"), { className: "console-pane" });
  search = new SearchAddon();
  title = "";
  disposed = false;
  #fit = new FitAddon();
  #observer = new ResizeObserver(() => this.fit());
  #connection;
  #path;
  #readOnly;
  #replayBytes = 0;
  #replaysUndrawn = 0;

  constructor(parent, path, { fontSize, readOnly }) {
    super();
    const style = getComputedStyle(parent);
    this.#path = path;
    this.#readOnly = readOnly;
    this.terminal = new Terminal({
      allowProposedApi: true,
      cursorBlink: !readOnly,
      disableStdin: readOnly,
      fontFamily: style.getPropertyValue("--mono"),
      fontSize,
      lineHeight: 1.1,
      macOptionClickForcesSelection: true,
      scrollback: 10_000,
      theme: { ...PALETTE, background: style.getPropertyValue("--terminal") },
    });
    for (const addon of [this.#fit, this.search, new Unicode11Addon(), new WebLinksAddon()]) this.terminal.loadAddon(addon);
    this.terminal.unicode.activeVersion = "11";
    parent.append(this.element);
    this.terminal.open(this.element);
    this.terminal.textarea.ariaDescription = "Press Ctrl+Shift+F to leave the terminal.";
    this.terminal.attachCustomKeyEventHandler((event) => this.#passesKey(event));
    this.terminal.onData((data) => this.#input(data));
    this.terminal.onBinary((data) => this.#connection.send(Uint8Array.from(data, (byte) => byte.charCodeAt(0))));
    this.terminal.onTitleChange((title) => this.#update({ title }));
    // Among several viewers, whoever came to the terminal last sets its size.
    this.terminal.textarea.addEventListener("focus", () => this.fit());
    this.fit();
    this.connect();
    this.#observer.observe(this.element);
  }

  get size() {
    return { cols: this.terminal.cols, rows: this.terminal.rows };
  }

  connect() {
    this.#connection?.close();
    this.setStatus("connecting", "Connecting…");
    this.#connection = new Connection(this.#path, this);
  }

  fit() {
    const size = this.element.offsetParent && !this.#readOnly && this.#fit.proposeDimensions();
    if (!size || (size.cols === this.terminal.cols && size.rows === this.terminal.rows)) return;
    this.terminal.resize(size.cols, size.rows);
    this.#connection?.tell({ type: "resize", ...this.size });
  }

  dispose() {
    this.disposed = true;
    this.#connection.close();
    this.#observer.disconnect();
    this.terminal.dispose();
    this.element.remove();
  }

  setStatus(status, text) {
    this.#update({ status, text });
  }

  output(bytes, drawn) {
    const replayed = Math.min(this.#replayBytes, bytes.length);
    if (replayed) {
      this.#replayBytes -= replayed;
      this.#replaysUndrawn++;
      this.terminal.write(bytes.subarray(0, replayed), () => this.#replaysUndrawn--);
    }
    if (replayed < bytes.length) this.terminal.write(bytes.subarray(replayed), drawn);
    else this.terminal.write(new Uint8Array(), drawn);
  }

  notice(notice) {
    if (notice.type === "attached") {
      this.#replayBytes = notice.replay_bytes;
      if (!notice.resumed) this.terminal.write(RESET);
      if (this.#readOnly) this.terminal.resize(notice.cols, notice.rows);
      else if (notice.cols !== this.terminal.cols || notice.rows !== this.terminal.rows) this.#connection.tell({ type: "resize", ...this.size });
      this.setStatus("connected", this.#readOnly ? "Watching" : "Connected");
      this.dispatchEvent(new Event("attached"));
    } else if (notice.type === "size" && (this.#readOnly || !this.#inUse)) {
      this.terminal.resize(notice.cols, notice.rows);
    } else if (notice.type === "waiting") {
      this.setStatus("waiting", notice.message);
    }
  }

  get #inUse() {
    return document.hasFocus() && this.element.contains(document.activeElement);
  }

  #update(values) {
    Object.assign(this, values);
    this.dispatchEvent(new Event("change"));
  }

  #input(data) {
    // xterm.js answers the questions in old output as if they were new. Every answer starts with an escape.
    if (this.#replaysUndrawn && data.startsWith("\x1b") && !data.startsWith("\x1b[200~")) return;
    // Reports of focus and of the mouse are not a wish to wake the workspace.
    if (this.status === "waiting" && /^\x1b\[[IOM<]/.test(data)) return;
    this.#connection.send(encoder.encode(data));
  }

  #passesKey(event) {
    const key = [event.ctrlKey && "Ctrl", event.altKey && "Alt", event.shiftKey && "Shift", event.key.toUpperCase()].filter(Boolean).join("+");
    const action = {
      // What Alt+Enter sends, which coding agents and editors read as a new line that does not submit.
      "Shift+ENTER": () => this.terminal.input("\x1b\r"),
      "Ctrl+Shift+C": () => this.#copy(),
      "Ctrl+C": this.terminal.hasSelection() && (() => this.#copy()),
      "Ctrl+Shift+F": () => this.dispatchEvent(new Event("search")),
    }[key];
    if (!action) return key !== "Ctrl+Shift+V";
    event.preventDefault();
    if (event.type === "keydown") action();
    return false;
  }

  #copy() {
    document.execCommand("copy"); // unlike navigator.clipboard, this works over plain HTTP
    this.terminal.clearSelection();
  }
}
