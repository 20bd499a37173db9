import { readFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { agree, guardedServer } from "../mcp/http-servers.ts";
import { createWorld, eventually } from "../support/world.ts";
import { openCockpit, script } from "./session.ts";

test("the list of tool servers signs in through the browser, and out again", async () => {
  const far = await guardedServer();
  const world = await createWorld({ config: { mcp: { servers: { far: { url: far.url } } } } });
  const opened = path.join(world.folder, "opened");
  world.env.BROWSER = script(
    world,
    "browser",
    `printf %s "$1" > '${opened}.new' && mv '${opened}.new' '${opened}'`,
  );
  const ui = openCockpit(world, { cols: 100, rows: 30 });
  await ui.see("No tasks yet");
  await ui.step("share.tools", /far +remote +idle/);
  await ui.step("read.forward", "Enter sign in");
  await ui.step("read.open", "Go on in your browser");
  await fetch(await agree(await eventually(() => readFileSync(opened, "utf8"))));
  await ui.see("your config, signed in");
  await ui.step("read.forward", "Enter sign out");
  await ui.step("read.open", "Sign out of far?");
  ui.act("dialog.yes");
  await ui.see("Signed out of far.");
  expect(far.access.size).toBe(0);
});
