import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import path from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { bundledImage } from "../../src/sandbox/backends/docker/image.ts";
import type { ImageSource } from "../../src/sandbox/backend.ts";
import { writeFiles } from "../support/world.ts";
import { baseImage } from "./available.ts";
import { containersOf, dockerVariants, imageAfter, missingImage, withContainer } from "./docker.ts";
import { engineOn, temporaryFolder } from "./harness.ts";

const named = (name: string): ImageSource => ({ kind: "named", name });

function project(dockerfile: string, args = {}, target: string | null = null): ImageSource {
  const context = path.join(temporaryFolder(), "context.tar");
  const folder = temporaryFolder();
  writeFiles(folder, { "ci/Dockerfile.dev": dockerfile, note: "from the context\n" });
  execFileSync("tar", ["-cf", context, "-C", folder, "ci/Dockerfile.dev", "note"]);
  return { kind: "dockerfile", context, dockerfile: "ci/Dockerfile.dev", args, target };
}

test("a bundled image's base and tag follow its arguments", async () => {
  const node = (args = {}) => bundledImage({ kind: "bundled", name: "node", args });
  const [old, recent] = await Promise.all([node({ VERSION: "20" }), node({ VERSION: "22" })]);
  expect(old.base).toBe("node:20-slim");
  expect(new Set([old.on(old.base).tag, old.on("other").tag, recent.on("other").tag]).size).toBe(3);
  const java = await bundledImage({ kind: "bundled", name: "java", args: { VERSION: "17" } });
  expect(java.on(java.base).options.buildargs).toEqual({ VERSION: "17", BASE: "maven:3-eclipse-temurin-17" });
  expect(java.on("other").options.buildargs).toMatchObject({ BASE: "other", GRADLE_IMAGE: "other" });
  await expect(bundledImage({ kind: "bundled", name: "../src", args: {} })).rejects.toThrow(
    /no image called/,
  );
});

describe.each(dockerVariants.slice(-1))("images", (variant) => {
  test("an image's variables are kept, and its entry point, user, folder and start-up files are not", async () => {
    const image = await imageAfter("mkdir /workspace; touch /workspace/stale; echo exit >>/etc/bash.bashrc", [
      'ENTRYPOINT ["false"]',
      "USER daemon",
      "WORKDIR /opt",
      "ENV PATH=/opt/tools:/usr/bin:/bin",
    ]);
    const box = await (await engineOn(variant)).open({ image: named(image) });
    expect(await box.output("ls; pwd; echo $PATH")).toBe("/workspace\n/opt/tools:/usr/bin:/bin\n");
  });

  test.each(["bash", "git"])("an image without %s fails clearly, and leaves no container", async (tool) => {
    const image = named(await imageAfter(`rm $(type -P ${tool})`));
    const workspace = randomUUID();
    await expect((await engineOn(variant)).open({ image, workspace })).rejects.toThrow(`has no ${tool}`);
    expect(await containersOf(workspace)).toEqual([]);
  });

  test("an image without Perl gets its tunnel from a sidecar, which goes with it", async () => {
    const image = named(await imageAfter("rm $(type -P perl)"));
    const { box, workspace } = await withContainer(await engineOn(variant), { image });
    await (await box.tunnel).listen(8000, (connection) => connection.end("outside\n"));
    expect(await box.output("cat </dev/tcp/127.0.0.1/8000")).toBe("outside\n");
    expect(await containersOf(workspace, "relay")).toHaveLength(1);
    await box.stop();
    expect(await containersOf(workspace)).toEqual([]);
  });

  test("a project's Dockerfile is built once, with its context, arguments and target", async () => {
    const dockerfile = `
      FROM ${await baseImage()} AS tools
      ARG WORD
      ENV WORD=$WORD
      COPY note /note
      FROM tools
      RUN false`;
    const image = project(dockerfile, { WORD: randomUUID() }, "tools");
    const engine = await engineOn(variant);
    const { docker, found, box } = await withContainer(engine, { image });
    onTestFinished(() => docker.getImage(found.Image).remove({ force: true }));
    expect(await box.output("cat /note; echo $WORD")).toBe(`from the context\n${image.args.WORD}\n`);
    await engine.open({ image });
    expect(engine.progress.filter((line) => line.startsWith("Building"))).toHaveLength(1);
  });

  test("a Dockerfile that fails shows its last lines", async () => {
    const image = project(`FROM ${await baseImage()}\nRUN echo $((6 * 7)) went wrong; false`);
    await expect((await engineOn(variant)).open({ image })).rejects.toThrow(
      /42 went wrong[^]*Mend ci\/Dockerfile.dev/,
    );
  });

  test("a missing image is pulled, or fails clearly", async () => {
    const image = await missingImage();
    const { open, progress } = await engineOn(variant);
    await expect(open({ image: named(image) })).rejects.toThrow(
      `${image} is not on this Docker engine and could not be pulled`,
    );
    expect(progress).toContain(`Pulling ${image}`);
  });

  test("a bundled image whose base cannot be pulled is built on Debian, and tries only once", async () => {
    await baseImage();
    const BASE = await missingImage();
    const { open, progress } = await engineOn(variant, { PITWALL_BASE_IMAGE: "" });
    for (const workspace of ["a", "b"])
      await open({ workspace, image: { kind: "bundled", name: "base", args: { BASE } } });
    expect(progress).toContain(
      `${BASE} could not be pulled, so the image is built on debian:bookworm-slim instead.`,
    );
    expect(progress.filter((line) => line === `Pulling ${BASE}`)).toHaveLength(1);
  });

  test("a version that has no image is refused, and not replaced by Debian's", async () => {
    const args = { VERSION: "99", BASE: await missingImage() };
    const { open } = await engineOn(variant, { PITWALL_BASE_IMAGE: "" });
    await expect(open({ image: { kind: "bundled", name: "node", args } })).rejects.toThrow(
      "There is no official image of node 99",
    );
  });

  test("starts share one build, and each hears why it failed", async () => {
    const { open, progress } = await engineOn(variant, { PITWALL_BASE_IMAGE: await missingImage() });
    const failures = ["a", "b"].map((workspace) => open({ workspace }).catch((error) => error));
    const [first, second] = await Promise.all(failures);
    expect(first.message).toMatch(/could not be built[^]*PITWALL_BASE_IMAGE/);
    expect(second).toBe(first);
    expect(progress.filter((line) => line.startsWith("Building the sandbox image"))).toHaveLength(2);
  });
});
