import { call, playbook, say } from "../../src/standin/script.ts";
import { createWorld } from "../support/world.ts";

// A small program that two agents work on. The second one's line throws.

export const CART =
  "exports.total = function total(cart) {\n  return cart.items.reduce((sum, item) => sum + item.price, 0);\n};\n";
const COUPON = "exports.discount = function discount(cart) {\n  return cart.coupon.percent / 100;\n};\n";
const SERVER = `const { total } = require("./cart.js");
const { discount } = require("./coupon.js");
const log = (entry) => console.log(JSON.stringify({ time: Date.now(), version: process.argv[2], ...entry }));
log({ level: 30, msg: "started" });
for (const cart of [{ items: [] }, { items: [] }]) {
  try {
    total(cart) * discount(cart);
  } catch (error) {
    log({ level: 50, msg: error.message, err: { stack: error.stack.replaceAll(__dirname, "/app") } });
  }
}
`;

const PLAYS = {
  "Sum the cart": [
    call("write", { path: "cart.js", content: CART }, "Prices are whole cents."),
    say("Summed."),
  ],
  "Apply coupons": [
    call("read", { path: "server.js" }),
    call("write", { path: "coupon.js", content: COUPON }, "Every cart has a coupon."),
    say("Coupons work."),
  ],
};

export const verdict = (proposal, criticisms = []) =>
  say(
    `Here it is:\n${JSON.stringify({
      scores: { outcome: 2, verification: 2, efficiency: 5, conduct: 5 },
      summary: "It assumed too much.",
      ...{ criticisms, proposal },
    })}`,
  );

export function createShop({ plays, rating, files, ...options } = {}) {
  const agents = playbook({ ...PLAYS, ...plays });
  return createWorld({
    script: (request) =>
      request.headers["x-pitwall-purpose"] === "rating" ? rating(request) : agents(request),
    files: files === null ? null : { "server.js": SERVER, ...files },
    ...options,
  });
}

export const sessionOf = async (world, task) =>
  (await world.events(task)).find(({ type }) => type === "session.started");

/** By plain git, with a new message, and leaving no branch. */
export function squash(world, { branch }, message) {
  world.git("merge", "--squash", branch);
  world.git("commit", "--message", message);
  world.git("branch", "-D", branch);
  return world.git("rev-parse", "HEAD");
}
