import assert from "node:assert/strict";

import { Sandbox as Interpreter } from "@e2b/code-interpreter";
import { CommandExitError, Sandbox } from "e2b";

const lab = await Interpreter.create({ metadata: { by: "npm & é" }, timeoutMs: 600_000 });
try {
  const listed = await Sandbox.list({ query: { metadata: { by: "npm & é" } } }).nextItems();
  assert.deepEqual(listed.map((each) => each.sandboxId), [lab.sandboxId]);
  const sandbox = await Sandbox.connect(lab.sandboxId);

  assert.equal((await sandbox.commands.run("echo $A", { envs: { A: "é" } })).stdout, "é\n");
  await assert.rejects(sandbox.commands.run("exit 3"), (error) => error instanceof CommandExitError && error.exitCode === 3);
  const cat = await sandbox.commands.run("head -1", { background: true, stdin: true });
  await sandbox.commands.sendStdin(cat.pid, "typed\n");
  assert.equal((await cat.wait()).stdout, "typed\n");

  let screen = "";
  const terminal = await sandbox.pty.create({ cols: 91, rows: 17, onData: (data) => (screen += Buffer.from(data)) });
  await sandbox.pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
  await terminal.wait();
  assert.match(screen, /17 91/);

  await sandbox.files.makeDir("d");
  const { promise: seen, resolve } = Promise.withResolvers();
  const watch = await sandbox.files.watchDir("d", resolve);
  await sandbox.files.write([{ path: "d/one", data: "1" }, { path: "d/é", data: new Blob(["2"]) }]);
  assert.equal((await seen).name, "one");
  await watch.stop();
  assert.deepEqual((await sandbox.files.list("d")).map((each) => [each.name, each.size]), [["one", 1], ["é", 1]]);
  assert.equal(await (await fetch(await sandbox.downloadUrl("d/é"))).text(), "2");

  await lab.runCode("x = 20");
  assert.ok(await sandbox.pause());
  assert.equal(await sandbox.isRunning(), false);
  await sandbox.connect();
  assert.equal((await lab.runCode("x + 1")).text, "21");
  assert.equal((await lab.runCode("nope")).error.name, "NameError");
  assert.ok((await sandbox.getMetrics()).length);
} finally {
  await lab.kill();
}
assert.equal(await lab.isRunning(), false);
console.log("done");
