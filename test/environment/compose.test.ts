import { expect, test } from "vitest";
import { ServicesConfig } from "../../src/engine/base/config/schema.ts";
import { detectServices, toServices } from "../../src/engine/services/environment/compose.ts";
import { ProjectFolder } from "../../src/engine/services/environment/project-folder.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";

function detect(compose: string, more = {}) {
  const root = scratchFolder();
  writeFiles(root, { "compose.yaml": compose, ...more });
  return detectServices(new ProjectFolder(root));
}

test.each([
  ["linux/amd64", { os: "linux", architecture: "amd64" }],
  ["linux/x86_64", { os: "linux", architecture: "amd64" }],
  ["linux/arm64/v8", { os: "linux", architecture: "arm64", variant: "v8" }],
  ["${PLATFORM:-}", undefined],
])("the platform %s reaches the service through a config", async (written, platform) => {
  const { services, notes } = await detect(
    `services:\n  db:\n    image: postgis/postgis:16-3.4\n    platform: ${written}`,
  );
  expect(notes).toEqual([]);
  expect(toServices(ServicesConfig.parse(services))[0].platform).toEqual(platform);
});

test("host names, entry points and the order of starting are kept, and the rest is named", async () => {
  const compose = `
services:
  kafka:
    image: confluentinc/cp-kafka
    container_name: broker
    networks: { back: { aliases: [events] }, front: }
    depends_on: { zookeeper: { condition: service_healthy }, app: {} }
  zookeeper: { image: zookeeper, hostname: zookeeper, entrypoint: sh -c 'exec zk' }
  db: { image: postgres, entrypoint: /start.sh, volumes: ["./start.sh:/start.sh"] }
  app: { build: . }`;
  const { services, notes } = await detect(compose, { "compose.override.yaml": "" });
  expect(toServices(ServicesConfig.parse(services))).toMatchObject([
    { name: "zookeeper", entrypoint: ["sh", "-c", "exec zk"] },
    { name: "kafka", aliases: ["broker", "events"], dependsOn: ["zookeeper"] },
    { name: "db" },
  ]);
  expect(notes).toEqual([
    "compose.override.yaml is not read.",
    "compose.yaml: db runs without its entrypoint, volumes.",
    "compose.yaml: app is left out, as it is the project's own build.",
  ]);
});

test("a config's unknown dependency and foreign platform are refused", () => {
  const problem = (db: object) =>
    ServicesConfig.safeParse({ db: { image: "a", ...db } }).error.issues[0].message;
  expect(problem({ dependsOn: ["typo"] })).toBe("There is no service typo");
  expect(problem({ platform: "windows/amd64" })).toContain("linux/amd64");
});
