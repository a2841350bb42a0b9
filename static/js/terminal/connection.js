// One terminal's WebSocket: acknowledgements, and coming back after a drop. See docs/reference/terminals.md.

const ACK_EVERY_BYTES = 32 * 1024;
const FRAME_BYTES = 64 * 1024;
const RETRY_MS = [100, 500, 1000, 2000, 5000];
const PING_EVERY_MS = 10_000;

/** Calls `pane.output(bytes, drawn)`, `pane.notice(object)` and `pane.setStatus(status, text)`. */
export class Connection {
  #pane;
  #path;
  #socket;
  #failures = 0;
  #retry;
  #pings;
  #explanation;
  #exited = false;
  #position = null;
  #typedAhead = [];

  constructor(path, pane) {
    this.#path = path;
    this.#pane = pane;
    this.#open({ wake: true, create: true });
  }

  send(bytes) {
    if (this.#socket?.readyState !== WebSocket.OPEN) {
      // Keys pressed during an outage are dropped: they would arrive long after the screen they were meant for.
      this.#typedAhead?.push(bytes);
      return;
    }
    for (let start = 0; start < bytes.length; start += FRAME_BYTES) {
      this.#socket.send(bytes.subarray(start, start + FRAME_BYTES));
    }
  }

  tell(message) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }

  close() {
    clearTimeout(this.#retry);
    clearInterval(this.#pings);
    if (!this.#socket) return;
    this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    this.#socket = null;
  }

  #open(options) {
    const query = new URLSearchParams({ ...this.#pane.size, ...this.#position, ...options, wait: true });
    const socket = new WebSocket(`${location.origin.replace("http", "ws")}${this.#path}?${query}`);
    let unacknowledged = 0;
    let silences = 0;
    const drawn = (count) => {
      unacknowledged += count;
      if (unacknowledged < ACK_EVERY_BYTES || socket !== this.#socket) return;
      this.tell({ type: "ack", bytes: unacknowledged });
      unacknowledged = 0;
    };
    this.#socket = socket;
    this.#explanation = null;
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      this.#typedAhead?.forEach((bytes) => this.send(bytes));
      this.#typedAhead = null;
    };
    socket.onmessage = ({ data }) => {
      silences = 0;
      if (typeof data === "string") return this.#notice(JSON.parse(data));
      this.#position.offset += data.byteLength;
      this.#pane.output(new Uint8Array(data), () => drawn(data.byteLength));
    };
    socket.onclose = ({ code, reason }) => {
      // A proxy may close with 1000 too, so only the notice says that the shell has ended.
      if (this.#exited || code >= 4000) this.#end(this.#explanation ?? reason);
      else this.#recover();
    };
    // A browser can take many minutes to notice that its network has gone.
    this.#pings = setInterval(() => (++silences > 2 ? this.#recover() : this.tell({ type: "ping" })), PING_EVERY_MS);
  }

  #notice(notice) {
    if (notice.type === "attached") this.#position = { shell: notice.shell, offset: notice.offset };
    if (notice.type === "attached" || notice.type === "waiting") this.#failures = 0;
    if (notice.type === "exit") this.#exited = true;
    if (notice.type === "error") this.#explanation = notice.message;
    this.#pane.notice(notice);
  }

  #end(reason) {
    this.close();
    this.#pane.setStatus("closed", reason);
  }

  #recover() {
    this.close();
    this.#typedAhead = null;
    this.#pane.setStatus("offline", "Connection lost. Reconnecting…");
    const retry = setTimeout(async () => {
      const refusal = this.#failures > 1 && (await whyRefused());
      if (retry !== this.#retry || this.#pane.disposed) return;
      if (refusal) this.#end(refusal);
      else this.#open({ wake: false, create: !this.#position });
    }, RETRY_MS[Math.min(this.#failures++, RETRY_MS.length - 1)]);
    this.#retry = retry;
  }
}

/** Scripts are not told why a handshake failed, but this page is refused for the same reasons. */
async function whyRefused() {
  const options = { headers: { "HX-Request": "true" }, signal: AbortSignal.timeout(5000) };
  const response = await fetch(location.pathname, options).catch(() => null);
  if (![401, 403, 404].includes(response?.status)) return null;
  return (await response.text()) || "You were signed out.";
}
