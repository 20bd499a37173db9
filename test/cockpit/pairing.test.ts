import { copyFileSync, readFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { assetPath } from "../../src/assets.ts";
import { bash, say } from "../../src/standin/script.ts";
import { SERVE } from "../program/dev-server.ts";
import { createWorld, eventually } from "../support/world.ts";
import { openCockpit, script } from "./session.ts";

test("a question with pictures becomes a pairing task, whose server opens, and which is finished and handed off", async () => {
  const world = await createWorld({
    config: { check: "test -e fixed" },
    plays: {
      "Why so pale": [
        say("The colour is unset."),
        bash(`touch fixed; ${SERVE}`),
        say("Have a look."),
        say("Which shade?"),
        say("I chose one."),
      ],
    },
  });
  const [png, jpeg] = ["plain.png", "baseline.jpg"].map((name) => assetPath("test", "tools", "images", name));
  const [dropped, opened] = ["my shot.jpg", "opened"].map((name) => path.join(world.folder, name));
  copyFileSync(jpeg, dropped);
  script(world, "wl-paste", `cat '${png}'`);
  script(world, "xdg-open", `echo "$1" > '${opened}'`);
  const env = { WAYLAND_DISPLAY: "test", PATH: `${world.folder}:${world.env.PATH}` };
  const ui = openCockpit(world, { cols: 80, rows: 24, env });
  await ui.see("my repo");

  await ui.step("pair.ask", "Ask about my repo");
  await ui.write(`Why so pale \x1b[200~'${dropped}' \x1b[201~`, "[image my shot.jpg #");
  await ui.step("dialog.image", "clipboard.png");
  await ui.step("dialog.send", /answered[^]*The colour is unset[^]*H change code/);
  const [{ content }] = world.requests()[0].body.messages;
  expect(content.flatMap(({ source }) => source?.data ?? [])).toEqual(
    [jpeg, png].map((file) => readFileSync(file, "base64")),
  );

  await ui.step("pair.switch", "Have t1 change code");
  await ui.step("dialog.send", /your turn[^]*Have a look/);
  await ui.step("pair.browse", "Opened http://127.0.0.1:");
  const url = await eventually(() => /^http.*/.exec(readFileSync(opened, "utf8"))[0]);
  expect(await (await fetch(url)).text()).toBe("served");
  await ui.step("pair.finish", "done · verified");

  await ui.step("task.message", "Message to t1");
  await ui.write("Darker");
  await ui.step("dialog.send", /your turn[^]*Which shade/);
  await ui.step("pair.switch", /done · verified[^]*I chose one/);
});
