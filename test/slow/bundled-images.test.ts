import { describe, expect, test } from "vitest";
import { ensureImage } from "../../src/sandbox/backends/docker/image.ts";
import { bash, say } from "../../src/standin/script.ts";
import { dockerVariants, imageAfter } from "../sandbox/docker.ts";
import { dockerEngine, engineOn } from "../sandbox/harness.ts";
import { createWorld } from "../support/world.ts";

const ON_DEBIAN = { PITWALL_BASE_IMAGE: "debian:bookworm-slim" };

const GRADLE_PROJECT = `
mkdir -p src/main/java
echo 'class Main { public static void main(String[] a) { System.out.println(System.getProperty("user.home")); } }' >src/main/java/Main.java
echo 'apply plugin: "java"' >build.gradle
gradle -q --console=plain --offline --no-daemon classes && java -cp build/classes/java/main Main`;

const MAVEN_PROJECT = {
  "pom.xml": `<project>
    <modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId><version>1</version>
    <properties><maven.compiler.source>17</maven.compiler.source><maven.compiler.target>17</maven.compiler.target></properties>
    <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version></dependency></dependencies>
  </project>`,
  "src/test/java/NoteTest.java": `public class NoteTest {
    @org.junit.Test public void exists() { org.junit.Assert.assertTrue(new java.io.File("NOTE.txt").exists()); }
  }`,
};

const CMAKE_PROJECT = `
echo 'int main() { return 0; }' | tee a.c >b.cpp
printf '%s\\n' 'cmake_minimum_required(VERSION 3.20)' 'project(p C CXX)' 'enable_testing()' \\
  'add_executable(a a.c)' 'add_executable(b b.cpp)' 'add_test(a a)' 'add_test(b b)' >CMakeLists.txt
cmake -G Ninja -B build && cmake --build build && ctest --test-dir build`;

/** Like an old official image: no package lists, and a tool that needs a library which today's Debian lacks. */
const MAKE_OLD = `
echo 10.13 >/etc/debian_version
rm -rf /etc/apt/sources.list*
mkdir -p /usr/local/go/bin /opt/kept
echo 'int puts(const char *); void greet(void) { puts("old library"); }' | gcc -shared -fPIC -xc - -o /usr/lib/libold.so
echo 'void greet(void); int main(void) { greet(); }' | gcc -xc - -lold -o /usr/local/go/bin/go`;

describe.each(dockerVariants.slice(-1))("bundled images", (variant) => {
  const open = async (name: string, args: Record<string, string>, env: Record<string, string>) =>
    (await engineOn(variant, env)).open({ image: { kind: "bundled", name, args }, memoryBytes: 2 ** 31 });

  test("java builds a Gradle project, as a user whose home is the sandbox's", async () => {
    const box = await open("java", { VERSION: "17" }, ON_DEBIAN);
    expect(await box.output(GRADLE_PROJECT)).toContain("/home/agent\n");
  });

  // Needs Maven on this machine too, since that is what names the registry.
  test("java downloads a Maven project's dependencies through the proxy, and the task ends verified", async () => {
    const work = "java -version 2>&1; ls -1 /cache/maven/repository/junit/junit && touch NOTE.txt";
    const plays = { "Add a note": [bash(work), say("Finished.")] };
    const world = await createWorld({ backend: "docker", plays, files: MAVEN_PROJECT });
    const theirs = Object.entries(process.env).filter(([name]) => /CERT|CA_?BUNDLE|_PROXY$/i.test(name));
    Object.assign(world.env, Object.fromEntries(theirs), ON_DEBIAN);

    const task = await world.json("run", "Add a note");
    const reports = (await world.events("t1")).filter(({ type }) => /^(setup|check)\.finished$/.test(type));
    expect(task, JSON.stringify(reports, null, 2)).toMatchObject({ state: "done", verified: true });
    expect(reports.at(-1).content).toContain("Tests run: 1, Failures: 0, Errors: 0");
    expect(world.heard()).toMatch(/^openjdk version[^]*^4\.13\.2$/m);
    expect(world.heard()).not.toContain("Picked up");
  });

  test("cmake builds and tests C and C++", async () => {
    const box = await open("cmake", {}, ON_DEBIAN);
    expect(await box.output(CMAKE_PROJECT)).toContain("100% tests passed");
  });

  test("a toolchain on a Debian without packages moves, with its libraries and variables", async () => {
    const { host } = await engineOn(variant, ON_DEBIAN);
    const source = { kind: "bundled", name: "cmake", args: {} } as const;
    const withCompiler = await ensureImage(await dockerEngine(), host, source, { onProgress() {} });
    const variables = ["ENV PATH=/usr/local/go/bin:/usr/sbin:/usr/bin:/sbin:/bin", "ENV PINNED=1.13"];
    const BASE = await imageAfter(MAKE_OLD, variables, withCompiler);
    const box = await open("go", { BASE }, { PITWALL_BASE_IMAGE: "" });
    expect(await box.output("go; echo $PINNED; ls /opt; cut -d. -f1 /etc/debian_version")).toBe(
      "old library\n1.13\nkept\n12\n",
    );
  });
});
