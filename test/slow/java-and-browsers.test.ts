import { describe, expect, test } from "vitest";
import { cacheEnv, stackEnv } from "../../src/engine/services/environment/variables.ts";
import { mavenDefaults } from "../../src/engine/services/network/java-registries.ts";
import { createProxy } from "../../src/engine/services/network/proxy.ts";
import { discoverNetwork, PROXY_PORT } from "../../src/engine/services/network/settings.ts";
import { prepareCache } from "../../src/engine/workspace/package-cache.ts";
import { CACHE_PATH } from "../../src/sandbox/backend.ts";
import { engineOn, isolating, type Variant } from "../sandbox/harness.ts";
import { specFor } from "../sandbox/spec.ts";

// These need a JDK, Maven, Gradle, Chromium, curl and Python on the PATH, and reach Maven's real registry.

const person = process.env as Record<string, string>;

/** A sandbox as a task gets it, which may reach registries only. */
async function connected(variant: Variant, project: Record<string, string>, variables = {}) {
  const network = discoverNetwork(person);
  const env = { ...stackEnv(), ...cacheEnv(CACHE_PATH), ...network.sandboxEnv, ...variables };
  const spec = specFor({ env, cache: "packages", cpus: 2, memoryBytes: 2 ** 32, processes: 2048 });
  const { backend, open } = await engineOn(variant);
  const box = await open(spec);
  await prepareCache(box.control, backend, spec, "unused");
  const refused: string[] = [];
  const decide = async (host: string, port: number) => {
    if (await network.isRegistry(host, port)) return { allowed: true, named: true };
    refused.push(host);
    return { allowed: false, reason: "Not a registry." };
  };
  await (await box.tunnel).listen(PROXY_PORT, createProxy({ settings: () => network, decide }));
  for (const [file, content] of Object.entries({ ...network.files, ...project })) {
    const options = { args: [file], input: Buffer.from(content) };
    await box.control.run('mkdir -p "$(dirname "$1")" && cat > "$1"', options);
  }
  return { ...box, refused };
}

const LOOPBACK_TEST = {
  "src/test/java/LoopbackTest.java": `
    import java.net.*;
    public class LoopbackTest {
      @org.junit.Test public void isDirect() throws Exception {
        com.sun.net.httpserver.HttpServer server = com.sun.net.httpserver.HttpServer.create(new InetSocketAddress(0), 0);
        server.createContext("/", exchange -> { exchange.sendResponseHeaders(204, -1); exchange.close(); });
        server.start();
        for (String host : new String[] {"localhost", "127.0.0.1", InetAddress.getLocalHost().getHostName()}) {
          URL url = new URL("http://" + host + ":" + server.getAddress().getPort());
          org.junit.Assert.assertEquals(204, ((HttpURLConnection) url.openConnection()).getResponseCode());
        }
      }
    }`,
};

const POM = `<project>
  <modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId><version>1</version>
  <properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
  <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version></dependency></dependencies>
</project>`;

const BUILD_GRADLE = `apply plugin: 'java'
repositories { mavenCentral() }
dependencies { testImplementation 'junit:junit:4.13.2' }`;

const FETCH = `public class Fetch {
  public static void main(String[] urls) throws Exception {
    System.out.println(((java.net.HttpURLConnection) java.net.URI.create(urls[0]).toURL().openConnection()).getResponseCode());
  }
}`;

describe.each(isolating.filter(({ name }) => name === "bubblewrap"))("$title", (variant) => {
  test("Maven downloads into the cache, and its tests reach loopback", async () => {
    const box = await connected(variant, { "pom.xml": POM, ...LOOPBACK_TEST });
    expect(await box.output("mvn -B -ntp test")).toMatch(
      /Tests run: 1, Failures: 0, Errors: 0[^]*BUILD SUCCESS/,
    );
    expect(await box.output("ls /cache/maven/repository/junit/junit")).toContain("4.13.2");
    expect(box.refused).toEqual([]);
  });

  test("Gradle does the same", async () => {
    const box = await connected(variant, { "build.gradle": BUILD_GRADLE, ...LOOPBACK_TEST });
    const output = await box.output("gradle test");
    expect(output).toContain("BUILD SUCCESSFUL");
    expect(output).not.toMatch(/% (INITIALIZING|CONFIGURING|EXECUTING)/);
    expect(await box.output("cat build/test-results/test/*.xml")).toContain(
      'tests="1" skipped="0" failures="0"',
    );
    expect(await box.output("ls /cache/gradle/caches/modules-2/files-2.1")).toContain("junit");
    expect(box.refused).toEqual([]);
  });

  test("any JVM uses the proxy, and prints nothing of it", async () => {
    const box = await connected(variant, { "Fetch.java": FETCH });
    expect(await box.output("java Fetch.java http://unknown.test/")).toBe("403\n");
    expect(box.refused).toEqual(["unknown.test"]);
  });

  test("a JDK that keeps its own files, as an image's does, is told by a variable", async () => {
    const box = await connected(variant, { "Fetch.java": FETCH }, { PITWALL_JDK_LINKED: "" });
    await box.run(": > /run/pitwall/net.properties");
    const [central] = await mavenDefaults(person);
    const pom = `${central}/junit/junit/4.13.2/junit-4.13.2.pom`;
    expect(await box.output(`java Fetch.java ${pom}`)).toMatch(/^Picked up JAVA_TOOL_OPTIONS.*\n200\n$/);
  });

  test("Chromium takes a screenshot of a page on the sandbox's loopback", async () => {
    const box = await connected(variant, { "index.html": "<h1>Inside</h1>" });
    const flags = [
      "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking",
      "--disable-component-update --disable-sync --user-data-dir=$(mktemp -d)",
      process.getuid?.() === 0 ? "--no-sandbox" : "",
    ].join(" ");
    await box.run(
      "python3 -m http.server 8000 &>/dev/null & until curl -so /dev/null localhost:8000; do sleep 0.1; done",
    );
    const page = await box.output(
      `chromium ${flags} --screenshot=page.png --dump-dom http://localhost:8000/`,
    );
    expect(page).toContain("<h1>Inside</h1>");
    expect(await box.output("head -c 4 page.png | tail -c 3")).toContain("PNG");
  });
});
