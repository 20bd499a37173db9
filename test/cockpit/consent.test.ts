import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { TEXT_PAUSE_MS } from "../../src/ui/input/typing-guard.ts";
import { direct } from "../support/direct.ts";
import { openTerminal } from "../support/terminal.ts";
import { createWorld, eventually, gate } from "../support/world.ts";
import { openCockpit } from "./session.ts";

const ASKS = { approvals: { mode: "strict" } };

/** tmux makes the gaps itself, so that they do not grow when this process is slow. */
function typeSlowly(terminal, text) {
  terminal.tmux(
    ...[...text].flatMap((letter) => ["send-keys", "-l", letter, ";", "run-shell", "-d", "0.08", ";"]),
  );
}

/** The silence after which a key counts as a press of its own. */
const pause = () => sleep(TEXT_PAUSE_MS + 300);

test.for([
  ["the cockpit", []],
  ["the plain mode", ["--plain"]],
])("in %s, text answers no request, one key does, and its rule can be forgotten", async ([, flags]) => {
  const world = await createWorld({
    config: ASKS,
    plays: { pair: [say("Like this?")], push: [bash("touch one"), bash("touch two"), say("Pushed.")] },
  });
  await world.json("run", "pair", "--pair");
  await world.json("run", "push");
  const waiting = async () => (await direct(world).request("approval.list", {})).map(({ id }) => id);
  const ui = openCockpit(world, { cols: 80, rows: 24 }, flags);
  await ui.see("$ touch one");
  await ui.step("cockpit.palette", "Commands and tasks");
  await ui.write("t1\r", /Conversation[^]*Message to t1/);
  ui.act("dialog.close");
  await pause();

  typeSlowly(ui, "also strip, okay");
  await ui.see("That looks like text");
  await pause();
  expect(await waiting()).toEqual(["a1"]);
  expect(await world.json("status", "t1")).toMatchObject({ state: "waiting" });

  await ui.step("inbox.always", "$ touch two");
  expect(await world.json("policy", "list")).toEqual([{ rule: "touch one", project: world.repo }]);
  await pause();
  await ui.step("inbox.deny", "a2 denied");

  ui.type(":policy list\r");
  await ui.see(/Saved rules and hosts[^]*touch one/);
  await ui.step("read.open", "Forget this rule?");
  await ui.step("dialog.yes", "No rule or host is saved");
  expect(await world.json("policy", "list")).toEqual([]);
  if (flags.length === 0) await ui.step("inbox.rules", "No rule or host is saved");
});

test("on the command line, text that was under way is no answer, and a message loses none of it", async () => {
  const [asks, replies] = [gate(bash("touch one")), gate(say("Like this?"))];
  const world = await createWorld({ config: ASKS, plays: { pair: [asks.step, replies.step, say("Fine.")] } });
  const terminal = openTerminal(world, ["run", "--pair", "pair"]);
  await asks.reached;
  terminal.type("is that oka");
  asks.open();
  await terminal.see("is no answer to this");
  terminal.type("y\r");
  await terminal.see("Allow it?");
  terminal.type("a\rsecond line of a paste\r");
  await terminal.see(/Allow it\?[^]*Allow it\?/);
  expect(await world.json("approvals")).toMatchObject([{ id: "a1" }]);
  terminal.type("y\r");

  await replies.reached;
  terminal.type("also ");
  replies.open();
  await terminal.see("> also");
  terminal.type("strip\rthe spaces\r");
  await eventually(() => expect(world.heard()).toContain("also strip\nthe spaces"));
});
