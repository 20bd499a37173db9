import { bash, say } from "../../src/standin/script.ts";

// A repository whose check is too weak to tell a right fix of `abs` from a wrong one, and scripted attempts at it.

export const GOAL = "Make abs work for negative numbers";
export const CHECK = "node --test";

export const RIGHT = "exports.abs = (n) => {\n  return n < 0 ? -n : n;\n};\n";
/** Smaller than the right one, so that size alone would put it first. */
export const WRONG = "exports.abs = (n) => (n === -1 ? 1 : n);\n";

/** A file with a test for each pair of an argument and its result. */
export const testsOf = (...pairs) =>
  [
    'const test = require("node:test"), assert = require("node:assert"), { abs } = require("../abs.js");',
    ...pairs.map(([n, expected]) => `test("abs(${n})", () => assert.equal(abs(${n}), ${expected}));`),
    "",
  ].join("\n");

export const FILES = { "abs.js": "exports.abs = (n) => n;\n", "test/abs.test.js": testsOf([2, 2]) };

export const write = (files) =>
  bash(
    Object.entries(files)
      .map(([name, text]) => `cat > ${name} <<'END'\n${text}END`)
      .join("\n"),
  );

export const attempt = (files, report = "Done.") => [write(files), say(report)];

/** Plays each attempt's steps by its id, and `picked` for the task itself once it has one's conversation. */
export function race(attempts, picked = []) {
  return (request) => {
    const step =
      (attempts[request.headers["x-pitwall-subtask"]] ?? picked)[request.turn] ?? say("Nothing more.");
    return typeof step === "function" ? step(request) : step;
  };
}

export const requestsOf = (world, id) =>
  world.model.requests.filter(({ headers }) => headers["x-pitwall-subtask"] === id);

export const order = (task) => task.attempts.map(({ id }) => id);

export const byId = (task) => Object.fromEntries(task.attempts.map((each) => [each.id, each]));
