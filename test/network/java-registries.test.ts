import { symlinkSync } from "node:fs";
import { createServer } from "node:http";
import path from "node:path";
import JSZip from "jszip";
import { expect, it } from "vitest";
import { gradleDefaults, mavenDefaults } from "../../src/engine/services/network/java-registries.ts";
import { gradleSettings, mavenSettings } from "../../src/engine/services/network/java.ts";
import { recogniseRegistries } from "../../src/engine/services/network/registries.ts";
import { folderWith, serve } from "./support.ts";

const jar = (entry: string, content: string) =>
  new JSZip().file(entry, content).generateAsync({ type: "nodebuffer", compression: "DEFLATE" });

const superPom = (url: string) =>
  jar(
    "org/apache/maven/model/pom-4.0.0.xml",
    `<!-- https://licence.test/ --><project xmlns="https://schema.test/">
      <repositories><repository><url>${url}</url></repository></repositories></project>`,
  );

/** Strings as a class file has them: a tag, a length and the text. */
const constants = (...texts: string[]) =>
  texts.map((text) => `\x01\x00${String.fromCharCode(text.length)}${text}`).join("");

const gradleAt = async (root: string, central: string, portal: string) => ({
  [`${root}/lib/gradle-core-api-8.5.jar`]: await jar(
    "org/gradle/api/artifacts/ArtifactRepositoryContainer.class",
    constants(`${central}/maven2/`, "https://general.test/dl/android/maven2/"),
  ),
  [`${root}/lib/plugins/gradle-dependency-management-8.5.jar`]: await jar(
    "org/gradle/api/internal/artifacts/BaseRepositoryFactory.class",
    constants(`${portal}/m2`),
  ),
});

const recognise = (env: Record<string, string>) =>
  recogniseRegistries([mavenSettings(env, 1, []), gradleSettings(env)], env, {
    privateCas: () => [],
    upstream: () => null,
  });

it.each(["lib/maven-model-builder-3.9.9.jar", "libexec/lib/maven-impl-4.0.0.jar"])(
  "allows the registry in %s of the Maven on the PATH, and no blocked mirror",
  async (file) => {
    const maven = folderWith({ "bin/mvn": "", [file]: await superPom("https://central.test/maven2") });
    const mirror = "<mirror><url>https://blocked.test/</url><blocked>true</blocked></mirror>";
    const HOME = folderWith({ ".m2/settings.xml": `<settings><mirrors>${mirror}</mirrors></settings>` });
    const PATH = folderWith({});
    symlinkSync(`${maven}/bin/mvn`, `${PATH}/mvn`);
    const isRegistry = recognise({ HOME, PATH });
    expect(await isRegistry("central.test", 443)).toBe(true);
    for (const host of ["licence.test", "schema.test", "blocked.test"])
      expect(await isRegistry(host, 443), host).toBe(false);
  },
);

it("reads what the person's wrappers have downloaded, past a broken jar", async () => {
  const HOME = folderWith({
    ".m2/wrapper/dists/a/hash/lib/maven-model-builder-3.jar": "cut short",
    ".m2/wrapper/dists/b/hash/lib/maven-model-builder-3.jar": await superPom("https://one.test"),
    ".m2/wrapper/dists/c/hash/maven/lib/maven-model-builder-3.jar": await superPom("https://two.test"),
    ...(await gradleAt(".gradle/wrapper/dists/a/hash/gradle", "https://central.test", "https://portal.test")),
  });
  expect(await mavenDefaults({ HOME })).toEqual(["https://one.test", "https://two.test"]);
  expect(await gradleDefaults({ HOME })).toEqual(["https://central.test/maven2", "https://portal.test/m2"]);
});

it("finds nothing without a tool, or by a relative path", async () => {
  const folder = folderWith({
    "bin/mvn": "",
    "lib/maven-impl-4.jar": await superPom("https://repository.test"),
    ".m2/wrapper/dists/a/hash/lib/maven-impl-4.jar": await superPom("https://repository.test"),
  });
  const HOME = path.relative(".", folder);
  expect(await mavenDefaults({ HOME, PATH: `${HOME}/bin` })).toEqual([]);
  expect(await gradleDefaults({})).toEqual([]);
});

it("allows the server that the plugin portal redirects a download to", async () => {
  const files = await serve(createServer((_request, response) => response.end(Buffer.alloc(2 ** 21))));
  const portal = await serve(
    createServer(({ url }, response) =>
      response.writeHead(303, { Location: `http://127.0.0.1:${files}${url}` }).end(),
    ),
  );
  const root = folderWith({
    "bin/gradle": "",
    ...(await gradleAt(".", "https://central.test", `http://127.0.0.1:${portal}`)),
  });
  const isRegistry = recognise({ PATH: `${root}/bin` });
  expect(await isRegistry("127.0.0.1", files)).toBe(true);
  expect(await isRegistry("general.test", 443)).toBe(false);
});
