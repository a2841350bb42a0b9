// The JavaScript half of wrapper.py: runs the file that each line of stdin names, and answers on the given descriptor.
"use strict";

const fs = require("fs");
const inspector = require("inspector");
const readline = require("readline");
const util = require("util");
const vm = require("vm");

const answers = Number(process.argv[2]);
const session = new inspector.Session();
const HAND_OVER = "function (value) { globalThis[Symbol.for('roost.value')] = value }";
let interrupt = () => {};

session.connect();
globalThis.require = require("module").createRequire(`${process.cwd()}/`);
for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking?.(true);
process.on("SIGINT", () => interrupt());
process.on("uncaughtException", (error) => console.error(error));

// The inspector describes a value; this fetches the value itself.
function valueOf({ objectId, value, unserializableValue }) {
  if (!objectId) return unserializableValue ? vm.runInThisContext(unserializableValue) : value;
  session.post("Runtime.callFunctionOn", { objectId, functionDeclaration: HAND_OVER, arguments: [{ objectId }] });
  session.post("Runtime.releaseObject", { objectId });
  return globalThis[Symbol.for("roost.value")];
}

// The inspector's REPL mode allows `await` at the top level, and a second `let` of the same name.
function evaluate(expression) {
  return new Promise((resolve, reject) => {
    const settle = (failure, reply) => {
      if (failure) interrupt();
      else if (reply.exceptionDetails) reject(valueOf(reply.exceptionDetails.exception));
      else resolve(valueOf(reply.result));
    };
    interrupt = () => reject(Object.assign(new Error("The cell was interrupted."), { name: "Interrupted", stack: "" }));
    const post = () => session.post("Runtime.evaluate", { expression, replMode: true, awaitPromise: true }, settle);
    vm.runInNewContext("post()", { post }, { breakOnSigint: true });
  });
}

function bundle(value) {
  const data = { "text/plain": util.inspect(value) };
  if (Array.isArray(value) || value?.constructor === Object) {
    try {
      data["application/json"] = JSON.parse(JSON.stringify(value));
    } catch {} // circular, or holds a BigInt
  }
  return data;
}

async function run(file) {
  try {
    const value = await evaluate(fs.readFileSync(file, "utf8"));
    return value === undefined ? {} : { data: bundle(value) };
  } catch (error) {
    const frames = String(error?.stack ?? "").split("\n");
    const traceback = frames.filter((frame) => !/^\s+at .*(node:|kernels\/node\.js|evalmachine)/.test(frame));
    return { error: { ename: String(error?.name ?? "Error"), evalue: String(error?.message ?? error), traceback } };
  }
}

readline
  .createInterface({ input: process.stdin })
  .on("line", async (file) => fs.writeFileSync(answers, `${JSON.stringify(file ? await run(file) : {})}\n`))
  .on("close", () => process.exit());
