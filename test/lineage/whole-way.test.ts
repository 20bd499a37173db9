import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { describe, expect, onTestFinished, test } from "vitest";
import { say } from "../../src/standin/script.ts";
import { dockerVariants } from "../sandbox/docker.ts";
import { dockerClient } from "../sandbox/harness.ts";
import { createShop, sessionOf, squash, verdict } from "./shop.ts";

/** An image of the commit's files. Importing needs no base image, and so no registry. */
async function buildImage(world, labels) {
  const docker = await dockerClient();
  const repo = `pitwall-test-${randomUUID()}`;
  const archive = execFileSync("git", ["archive", "HEAD"], { cwd: world.repo });
  const changes = `LABEL pitwall.test=1 ${labels}`;
  await once((await docker.importImage(archive, { repo, tag: "1.4.0", changes })).resume(), "end");
  onTestFinished(() => docker.getImage(`${repo}:1.4.0`).remove({ force: true }));
  return `${repo}:1.4.0`;
}

describe.each(dockerVariants.slice(0, 1))("with Docker", () => {
  test("an error in production leads to its session, and from there to a better agent", async () => {
    const lesson = "Handle a missing optional field before you read from it.";
    const world = await createShop({
      files: { ".pitwall/agents/quick.md": "---\nmodel: claude-sonnet-5-6\n---\nBe brief.\n" },
      plays: { "Fix the error at coupon.js:2": [say("Looked at it.")] },
      rating: () =>
        verdict({ target: "instructions", reason: "It crashed.", new_text: lesson }, [
          { text: "It took every cart to have a coupon.", turns: [2] },
        ]),
    });
    const cart = await world.json("run", "Sum the cart", "--check", "test -e cart.js");
    const coupons = await world.json(
      "run",
      "Apply coupons",
      "--agent",
      "quick",
      "--check",
      "test -e coupon.js",
    );
    const [first, second] = [await sessionOf(world, "t1"), await sessionOf(world, "t2")];
    expect(second.agentVersion).not.toBe(first.agentVersion);
    squash(world, cart, "Carts (#1)");
    const commit = squash(world, coupons, "Coupons (#2)");
    expect(world.git("log", "--format=%B")).not.toContain("Pitwall-");

    const image = await buildImage(world, `org.opencontainers.image.revision=${commit}`);
    expect(await world.json("trace", image)).toMatchObject({ kind: "image", commit, deployment: null });
    const deployment = await world.json("deploy", "record", "--env", "production", "--image", image);
    expect(deployment).toMatchObject({ commit, image });
    world.commit({ "coupon.js": `// Moves every line down.\n${world.read("coupon.js")}` });

    const server = `${world.folder}/deployed`;
    world.git("worktree", "add", "--detach", server, commit);
    const input = execFileSync(process.execPath, [`${server}/server.js`, "1.4.0"]);
    const read = await world.pitwall(["deploy", "logs", "--json"], { input });
    expect(JSON.parse(read.stdout)).toMatchObject({ read: 3, joined: 3, errors: 2, bad: 0 });

    const { errors, authors } = await world.json("trace", "production");
    const culprit = {
      task: "t2",
      session: second.session,
      agent: "quick",
      agentVersion: second.agentVersion,
    };
    expect(errors).toMatchObject([
      {
        count: 2,
        frames: [
          {
            path: "coupon.js",
            line: 2,
            commit,
            author: culprit,
            turn: { number: 2, said: "Every cart has a coupon." },
          },
          { path: "server.js", author: null },
        ],
      },
    ]);
    expect(authors.map(({ session }) => session)).toEqual([second.session, first.session]);
    expect((await world.json("trace", errors[0].id)).authors).toMatchObject([culprit]);

    const { ratings } = await world.json("review", "t2", "--yes");
    expect(ratings).toMatchObject([
      { label: "model-labelled", facts: { laterErrors: 2, checksPassed: 1 }, criticisms: [{ turns: [2] }] },
    ]);
    expect(ratings[0].proposal.patch).toContain(`+${lesson}`);
    const { agentVersion } = await world.json("review", "accept", ratings[0].id);
    expect((await world.json("agents", "diff", second.agentVersion, "quick")).patch).toContain(`+${lesson}`);

    await world.json("trace", errors[0].id, "--fix", "--agent", "quick", "--check", "true");
    await world.json("wait", "t3");
    expect((await sessionOf(world, "t3")).agentVersion).toBe(agentVersion);
    const { system, messages, model } = world.requests("t3")[0].body;
    expect([model, system[0].text.includes(lesson)]).toEqual(["claude-sonnet-5-6", true]);
    expect(JSON.stringify(messages)).toContain("Every cart has a coupon.");

    expect(await world.json("agents", "compare", second.agentVersion.slice(0, 8), "quick")).toMatchObject({
      a: { tasks: 1, turnsPerTask: 3, verifiedRate: 1, writtenLines: 2, survivingRate: 1, score: 3.5 },
      b: {
        version: agentVersion,
        tasks: 1,
        turnsPerTask: 1,
        writtenLines: 0,
        survivingRate: null,
        ratings: 0,
      },
    });
  });

  test("an image without the label, or with a foreign one, is refused with the way out", async () => {
    const world = await createShop();
    const record = async (image) =>
      (await world.pitwall(["deploy", "record", "--env", "production", "--image", image])).stderr;
    expect(await record(await buildImage(world, ""))).toContain("--label org.opencontainers.image.revision=");
    expect(await record(await buildImage(world, `org.label-schema.vcs-ref=${"1".repeat(40)}`))).toContain(
      "Fetch it",
    );
    expect(await record("pitwall-test-absent:1")).toContain("Pull it first");
    expect(await world.json("deploy")).toEqual([]);
  });
});
