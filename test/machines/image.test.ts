import { expect, test } from "vitest";
import { dockerVariants, imageAfter } from "../sandbox/docker.ts";
import { createWorld } from "../support/world.ts";

test.each(dockerVariants.slice(-1))(
  "doctor tries the configured image, and one without git costs no token",
  async () => {
    const world = await createWorld({ backend: "docker" });
    const finding = async (image) =>
      JSON.parse(
        (await world.pitwall(["doctor", "--json"], { env: { PITWALL_IMAGE: image } })).stdout,
      ).checks.find(({ name }) => name === "image");
    expect(await finding(await imageAfter(":"))).toMatchObject({ status: "ok" });

    const image = await imageAfter("rm $(type -P git)");
    expect(await finding(image)).toMatchObject({
      status: "problem",
      detail: expect.stringContaining("has no git"),
    });
    expect((await world.pitwall(["run", "x"], { env: { PITWALL_IMAGE: image } })).stdout).toContain(
      "has no git",
    );
    expect(world.requests()).toEqual([]);
  },
);
