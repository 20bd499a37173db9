import { execFileSync } from "node:child_process";
import path from "node:path";
import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { openTerminal } from "../support/terminal.ts";
import { createWorld, eventually, gate } from "../support/world.ts";
import { usePhones } from "./browser.ts";

const openPhone = usePhones();
const pair = async (world, ...flags) => (await world.json("remote", "--port", "0", ...flags)).url;
const ASKS = { approvals: { ask: ["touch *"] } };

test("a phone approves a command, and continues a task that the cockpit started", async () => {
  const held = gate(say("Trailing slashes now reach the same route."));
  const world = await createWorld({
    files: { "router.js": "export function route(path) {\n  return routes[path];\n}\n" },
    config: { ...ASKS, check: "grep -q replace router.js" },
    plays: {
      "Fix the routing": [
        call(
          "edit",
          { path: "router.js", old_text: "[path]", new_text: '[path.replace(/\\/$/, "")]' },
          "The lookup is exact.",
        ),
        bash("touch routes.lock && printf '\\033[32mok\\033[0m %s routes\\n' $((6*7))"),
        held.step,
        bash("echo 'Slashes are optional.' > CHANGES.md"),
        say("Noted in the change log."),
      ],
    },
  });
  const cockpit = openTerminal(world);
  await cockpit.see("my repo");
  cockpit.press("c");
  await cockpit.see(/New task/i);
  cockpit.type("Fix the routing of trailing slashes");
  await cockpit.see("trailing slashes");
  cockpit.press("Enter");

  const phone = await openPhone(await pair(world));
  await phone.see("Needs you");
  expect(phone.page.url()).not.toContain("token");
  await phone.look("tasks");
  await phone.tap("link", "Inbox");
  await phone.see("touch routes.lock &&");
  await phone.page.getByRole("button", { name: "Allow", disabled: false }).waitFor();
  await phone.look("inbox");
  await phone.tap("button", "Allow");
  await phone.see("Nothing waits for you.");

  await held.reached;
  await phone.tap("link", "Tasks");
  await phone.tap("link", /Fix the routing/);
  await phone.tap("tab", "Terminal");
  await phone.see("ok 42 routes");
  const colour = await phone.page.getByText("ok", { exact: true }).evaluate((span) => span.style.color);
  expect(colour).toBe("var(--ansi-2)");
  await phone.look("terminal");

  held.open();
  await phone.tap("tab", "Report");
  await phone.see("Trailing slashes now reach the same route.");
  await phone.see("your turn");
  await phone.tap("button", "Finish");
  await phone.see("which passed");
  await phone.look("report");
  await phone.type("Message", "Add a line to the change log");
  await phone.tap("button", "Send");
  await phone.see("Noted in the change log.");
  await phone.tap("button", "Finish");
  await phone.see("verified");
  await phone.tap("tab", "Diff");
  await phone.see("+Slashes are optional.");
  await phone.look("diff");
  await phone.tap("tab", "Activity");
  await phone.see("Noted in the change log.");
  await phone.look("activity");

  expect(await world.json("wait", "t1")).toMatchObject({ state: "done", verified: true });
  expect((await world.json("diff", "t1")).files).toEqual(["CHANGES.md", "router.js", "routes.lock"]);
  const acts = (await world.events("t1")).filter(({ type }) => /created|answered|instructed/.test(type));
  expect(acts.map(({ type, by }) => `${type} ${by.channel}`)).toEqual([
    "task.created cockpit",
    "approval.answered phone d1",
    "task.instructed phone d1",
  ]);
  expect(new Set(acts.map(({ by }) => by.person)).size).toBe(1);

  await phone.tap("link", "Tasks");
  const row = phone.page.getByRole("link", { name: /Fix the routing/ });
  await row.waitFor();
  await direct(world).request("task.land", { task: "t1" });
  await row.waitFor({ state: "detached" });
  await phone.page.getByLabel("Find a task").fill("routing");
  await row.waitFor();
});

test("a phone starts tasks, answers, denies, and finds a task by a word without the model", async () => {
  const world = await createWorld({
    config: ASKS,
    plays: {
      routing: [call("ask", { question: "Keep the old paths?" }), bash("touch all"), say("Left them alone.")],
      parser: [say("Parsed.")],
    },
  });
  const phone = await openPhone(await pair(world), { colorScheme: "dark" });
  await phone.see("No tasks yet.");
  await phone.tap("link", "New task");
  await phone.tap("button", "Start");
  await phone.see("The goal is empty.");
  await phone.type("Goal", "Fix the routing");
  await phone.page.reload();
  await phone.see("Plan first");
  await phone.look("new-task");
  await phone.tap("button", "Start");

  await phone.type("Your answer", "Yes, keep them");
  await phone.page.getByRole("button", { name: "Answer", disabled: false }).waitFor();
  expect(await phone.page.getByRole("button", { name: "Allow" }).isDisabled()).toBe(true);
  await phone.look("question");
  await phone.tap("button", "Answer");
  await phone.see("touch all");
  expect(world.heard()).toContain("Yes, keep them");
  await phone.type("Reason for denying", "Not all of them");
  await phone.tap("button", "Deny");
  await phone.see("Left them alone.");
  expect(world.heard()).toContain("Not all of them");

  await direct(world).run("Fix the parser");
  const asked = world.model.requests.length;
  await phone.tap("link", "All tasks");
  await phone.type("Find a task", "fix");
  await phone.see("Which one?");
  expect(await phone.text()).toMatch(/Fix the parser[^]*Fix the routing/);
  await phone.type("Find a task", "how is the router going?");
  await phone.see("You said");
  expect(await phone.text()).not.toContain("parser");
  await phone.look("found");
  expect(world.model.requests).toHaveLength(asked);
});

test("a phone accepts a plan, follows a subtask, and pauses, resumes and cancels", async () => {
  const held = gate(bash("true"));
  const subtasks = [
    { id: "api", title: "Serve the lap times", detail: "", needs: [], check: "test -e api" },
    { id: "ui", title: "Draw the lap chart", detail: "", needs: ["api"], check: "test -e ui" },
  ];
  const world = await createWorld({
    script(request) {
      const id = request.headers["x-pitwall-subtask"];
      if (id === "ui") return request.turn > 0 ? bash("sleep 600") : held.step(request);
      return request.turn > 0
        ? say("Done.")
        : id
          ? bash("touch api")
          : call("plan", { subtasks }, "The chart needs the times.");
    },
  });
  const phone = await openPhone(await pair(world));
  await phone.tap("link", "New task");
  await phone.type("Goal", "Chart the lap times");
  await phone.tap("checkbox", /Plan first/);
  await phone.tap("button", "Start");
  await phone.see("Wants to start a plan");
  await phone.see("The chart needs the times.");
  await phone.look("plan");
  await phone.tap("button", "Allow");
  await held.reached;
  await phone.see("1 of 2 subtasks done");
  await phone.look("subtasks");
  await phone.tap("link", "Draw the lap chart");
  await phone.see("t1/ui");
  await phone.page.goBack();

  await phone.tap("button", "Pause");
  await phone.see("Paused by");
  held.open();
  await phone.tap("button", "Resume");
  await phone.see(/^running$/);
  phone.page.once("dialog", (dialog) => dialog.accept());
  await phone.tap("button", "Cancel task");
  await phone.see("Cancelled by");
  expect(await world.json("status", "t1")).toMatchObject({ state: "cancelled" });
});

test("a phone keeps what was entered, and does what the person meant", async () => {
  const subtasks = [{ id: "api", title: "Serve it", detail: "", needs: [], check: "test -e api" }];
  const steps = [
    call("ask", { question: "Which port?" }),
    bash("touch one"),
    bash("touch api"),
    bash("sleep 600"),
  ];
  const world = await createWorld({
    config: ASKS,
    script: ({ headers, turn }) => (headers["x-pitwall-subtask"] ? steps[turn] : call("plan", { subtasks })),
  });
  const second = path.join(world.folder, "second");
  world.git("clone", "--quiet", ".", second);
  await pair(world);
  const url = JSON.parse((await world.pitwall(["remote", "--json"], { cwd: second })).stdout).url;
  const { page, ...phone } = await openPhone(url);
  const valueOf = (label) => page.getByLabel(label).inputValue();
  const waiting = async () => (await direct(world).request("approval.list", {})).map(({ id }) => id);

  await phone.tap("link", "New task");
  await page.getByLabel("Project").selectOption({ label: "second" });
  await phone.type("Goal", "Serve the lap times");
  await phone.tap("checkbox", /Plan first/);
  await phone.tap("link", "Inbox");
  await phone.tap("link", "New task");
  await page.reload();
  await phone.tap("button", "Start");
  await phone.see("Wants to start a plan");
  expect(await world.json("status", "t1")).toMatchObject({ project: second });

  await phone.type("Message", "Looks good, go ahead");
  await phone.tap("button", "Send");
  await phone.see("still waits");
  expect(await waiting()).toEqual(["a1"]);
  await phone.type("Reason for denying", "Keep it small");
  await phone.tap("button", "Allow");

  await phone.type("Your answer", "Use port");
  expect(JSON.stringify(world.model.requests.at(-1).body)).toMatch(/Looks good, go ahead.*Keep it small/);
  await phone.tap("tab", "Diff");
  await phone.tap("tab", "Report");
  expect(await valueOf("Your answer")).toBe("Use port");
  await page.reload();
  expect(await valueOf("Your answer")).toBe("Use port");
  await world.json("approve", "a2");
  await phone.see("touch one");
  expect(await valueOf("Message")).toBe("Use port");

  /** Taps a button, and then all that are there in the very moment at which `next` shows. */
  async function doubleTap(name, next) {
    const button = page.getByRole("button", { name, disabled: false });
    await button.waitFor();
    await page.evaluate((text) => {
      const observer = new MutationObserver(() => {
        if (!document.body.innerText.includes(text)) return;
        observer.disconnect();
        for (const one of document.querySelectorAll(".scroll button")) one.click();
      });
      observer.observe(document.body, { childList: true, subtree: true });
    }, next);
    await button.tap();
  }
  await phone.type("Reason for denying", "Then the api");
  await doubleTap("Allow", "touch api");
  await page.getByRole("button", { name: "Allow", disabled: false }).waitFor();
  await phone.see("touch api");
  expect(await waiting()).toEqual(["a4"]);
  expect(JSON.stringify(world.model.requests.at(-1).body.messages.at(-1))).toContain("Then the api");
  await phone.tap("button", "Allow");

  await phone.tap("button", "Pause");
  await phone.see("Paused by");
  await doubleTap("Resume", "Interrupt");
  await page.getByRole("button", { name: "Pause", disabled: false }).waitFor();
  expect(await world.json("status", "t1")).toMatchObject({ state: "running" });
});

test("an agent's text stays text, and a request that another channel answers says who did", async () => {
  const markup = `<img src=x onerror="document.title='ran'"><b>bold</b>${"w".repeat(120)}`;
  const command = `touch a; echo '<b>${"w".repeat(120)}</b>' | tee '<b>.txt' # \u202edesrever`;
  const held = gate(say(markup));
  const world = await createWorld({ config: ASKS, plays: { work: [bash(command, markup), held.step] } });
  await direct(world).run(`work ${markup}`);
  const phone = await openPhone(await pair(world));
  const isText = async (expected) => {
    await phone.see(expected);
    expect(await phone.page.locator("img, b").count()).toBe(0);
    await phone.look("markup");
  };
  await isText("work <img");
  await phone.tap("link", /work/);
  await isText("# \\u202edesrever");
  await world.json("approve", "a1");
  await phone.see(/a1 allowed by .* \(cli\)/);
  await held.reached;
  await phone.tap("tab", "Terminal");
  await isText("<b>www");
  held.open();
  for (const [tab, expected] of [
    ["Activity", "<b>bold</b>"],
    ["Diff", "+<b>www"],
    ["Report", "<b>.txt"],
  ]) {
    await phone.tap("tab", tab);
    await isText(expected);
  }
});

test("after a sleep, and after the engine's death, the page has missed nothing", async () => {
  const held = gate(bash("echo while-asleep"));
  const world = await createWorld({
    plays: { work: [bash("echo before"), held.step, say("First end."), say("Second end.")] },
  });
  await direct(world).start("work");
  // A socket that slept stays open, and carries nothing more.
  const sockets = [];
  const prepare = async (page) => {
    await page.clock.install();
    await page.routeWebSocket(/\/ws$/, (socket) => {
      const [server, line] = [socket.connectToServer(), { isDead: false }];
      sockets.push(line);
      socket.onMessage((message) => line.isDead || server.send(message));
      server.onMessage((message) => line.isDead || socket.send(message));
    });
  };
  const url = await pair(world);
  const sleeper = await openPhone(url, { prepare });
  await sleeper.tap("link", /work/);
  await sleeper.tap("tab", "Activity");
  await held.reached;
  await sleeper.see(/^before$/);
  sockets[0].isDead = true;
  held.open();
  await direct(world).wait();
  await sleeper.page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
  await sleeper.page.clock.fastForward(9000);
  await sleeper.see("Task done.");
  expect(await sleeper.page.locator(".call, .output, .agent").allInnerTexts()).toEqual([
    "$ echo before",
    "before",
    "$ echo while-asleep",
    "while-asleep",
    "First end.",
  ]);

  const phone = await openPhone(url);
  await phone.tap("link", /work/);
  await world.killEngine();
  await phone.see("Offline");
  await phone.type("Message", "Once more");
  await phone.tap("button", "Send");
  await phone.see("nothing was sent");
  await phone.look("offline");
  await world.json("status");
  await phone.page.getByText("Offline").waitFor({ state: "hidden" });
  await phone.tap("button", "Send");
  await phone.see("Second end.");
  expect(world.heard()).toContain("Once more");
});

test("over TLS, nothing shows without a token, and a revoked device loses the page at once", async () => {
  const world = await createWorld({ backend: "none" });
  await direct(world).run("A private goal");
  const subject = ["-subj", "/CN=localhost", "-keyout", "key.pem", "-out", "cert.pem"];
  execFileSync("openssl", ["req", "-x509", "-newkey", "rsa:2048", "-nodes", ...subject], {
    cwd: world.folder,
    stdio: "pipe",
  });
  const url = await pair(world, "--name", "Pixel", "--cert", "../cert.pem", "--key", "../key.pem");
  expect(url).toMatch(/^https:\/\/127\.0\.0\.1:\d+\/#token=/);

  const phone = await openPhone(new URL(url).origin, { ignoreHTTPSErrors: true });
  await phone.see("This device is not paired.");
  await phone.look("unpaired");
  await phone.page.goto(url);
  await phone.see("A private goal");
  await phone.see("no sandbox");
  await phone.look("marked-row");
  await phone.tap("link", /A private goal/);
  await phone.page.locator("header").getByText("no sandbox").waitFor();
  await phone.look("marked-task");
  await phone.page.goto("about:blank");
  await phone.page.goto(url.replace(/=.*/, "=a-stale-link"));
  await phone.see("A private goal");
  await eventually(async () =>
    expect((await world.json("remote", "status")).devices).toMatchObject([
      { name: "Pixel", connected: true },
    ]),
  );
  await world.json("remote", "revoke", "pixel");
  await phone.see("This device is not paired.");
  expect(await phone.text()).not.toContain("private");
});

test("the command line, the cockpit and the phone give a task the same status", async () => {
  const world = await createWorld({ plays: { work: [bash("touch made"), say("Finished.")] } });
  await direct(world).run("work");
  expect((await world.pitwall(["status"])).stdout).toMatch(/^t1 +done, no check /);
  await openTerminal(world).see("done · no check");
  const phone = await openPhone(await pair(world));
  await phone.see(/^done, no check$/);
});

test("updates leave the focus and the scroll position alone, and Activity follows its end", async () => {
  const lines = (name) => Array.from({ length: 60 }, (_, line) => `${name} ${line}`).join("\n");
  const [second, third] = [gate(bash("true", lines("second"))), gate(say(lines("third")))];
  const world = await createWorld({
    plays: { work: [bash("true", lines("first")), second.step, third.step] },
  });
  await direct(world).start("work");
  const { page, ...phone } = await openPhone(await pair(world));
  const list = page.locator(".scroll");
  const fromEnd = () => list.evaluate((one) => one.scrollHeight - one.scrollTop - one.clientHeight);
  await phone.tap("link", /work/);
  await phone.tap("tab", "Activity");
  await phone.see("first 59");
  await phone.type("Message", "Half a");
  second.open();
  await phone.see("second 59");
  expect(await fromEnd()).toBeLessThan(1);

  await list.evaluate((one) => (one.scrollTop = 100));
  third.open();
  await phone.see("Task done.");
  await page.keyboard.type(" thought");
  expect(await page.getByLabel("Message").inputValue()).toBe("Half a thought");
  expect(await list.evaluate((one) => one.scrollTop)).toBe(100);

  await direct(world).request("conversation.rewind", { task: "t1", turn: 1 });
  await phone.see("went back to turn 1");
  expect(await list.innerText()).toMatch(/^(?![^]*second 59)[^]*first 59/);
});
