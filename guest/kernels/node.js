// The JavaScript half of wrapper.py: runs the file that each line of stdin names, and answers on the given descriptor.
"use strict";

const { execFileSync } = require("child_process");
const fs = require("fs");
const inspector = require("inspector");
const readline = require("readline");
const url = require("url");
const util = require("util");
const vm = require("vm");

const answers = Number(process.argv[2]);
const isTypeScript = process.argv[3] === "typescript";
const session = new inspector.Session();
const HAND_OVER = "function (value) { globalThis[Symbol.for('roost.value')] = value }";
const IMPORT = /(?<=^\s*|;\s*)import\s*(?:([\w$*{},\s]+?)\s*from\s*)?(["'][^"'\n]+["'])/gm;
let interrupt = () => {};

session.connect();
globalThis.require = require("module").createRequire(`${process.cwd()}/`);
for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking?.(true);
process.on("SIGINT", () => interrupt());
process.on("uncaughtException", (error) => console.error(error));

// Code that the inspector runs cannot import, so this does it, and looks from the working folder.
globalThis.__import = (name) => {
  const found = globalThis.require.resolve(name);
  return import(found.startsWith("/") ? url.pathToFileURL(found) : found);
};

function withoutImports(source) {
  return source.replace(IMPORT, (_, clause = "", name) => {
    const [, main, whole, named = ""] = clause.match(/^([\w$]+)?[\s,]*(?:\*\s*as\s+([\w$]+)|\{([^}]*)\})?/);
    const parts = [main && `default: ${main}`, named.replace(/\s+as\s+/g, ": ")].filter(Boolean);
    const module = `await __import(${name})`;
    return `var {${parts}} = ${module}` + (whole ? `, ${whole} = ${module}` : "");
  });
}

function withoutTypes(input) {
  const keepImports = '--tsconfig-raw={"compilerOptions": {"preserveValueImports": true}}'; // later cells may use them
  try {
    return execFileSync("esbuild", ["--loader=ts", keepImports], { input, encoding: "utf8", stdio: "pipe" });
  } catch (error) {
    throw Object.assign(new SyntaxError(error.stderr || "TypeScript needs esbuild. Use the image `code`."), { stack: "" });
  }
}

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
    const source = (isTypeScript ? withoutTypes : String)(fs.readFileSync(file, "utf8"));
    const value = await evaluate(source).catch((error) => {
      // Only code that cannot run as it stands is rewritten.
      if (error?.name === "SyntaxError" && /import statement/.test(error.message)) return evaluate(withoutImports(source));
      throw error;
    });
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
