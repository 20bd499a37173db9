import { expect, test } from "vitest";
import { steeringReaderOf, withOldMavenSettings } from "../../src/engine/tasks/checks/build-files.ts";
import { isTestFile } from "../../src/engine/tasks/checks/roles.ts";

const CMAKE = "set(SOURCES\n  a.c)\nadd_library(a ${SOURCES})\nadd_test(NAME one COMMAND one)\n";
const GRADLE = "dependencies {\n  api 'a:a:1'\n}\ntest { useJUnitPlatform() }\n";

test.each([
  ["CMakeLists.txt", CMAKE, CMAKE.replace("a.c", "a.c\n  b.c"), false],
  ["CMakeLists.txt", CMAKE, `${CMAKE}add_executable(two two.c)\nadd_test(NAME two COMMAND two)\n`, false],
  ["CMakeLists.txt", CMAKE, CMAKE.replace("COMMAND one", "COMMAND true"), true],
  ["CMakeLists.txt", CMAKE, `${CMAKE}add_compile_definitions(NDEBUG)\n`, true],
  ["CMakeLists.txt", CMAKE, `${CMAKE}set_tests_properties(one PROPERTIES WILL_FAIL ON)\n`, true],
  ["a/build.gradle", GRADLE, GRADLE.replace("'a:a:1'", "'a:a:2'\n  testImplementation(libs.b)"), false],
  ["a/build.gradle", GRADLE, GRADLE.replace("'a:a:1'", "'a:a:1'; test.enabled = false"), true],
  ["a/build.gradle", GRADLE, GRADLE.replace("useJUnitPlatform()", "ignoreFailures = true"), true],
])("whether a change to %s steers the check, case %#", (file, before, after, steers) => {
  const read = steeringReaderOf(file, false);
  expect(read?.(before, before) !== read?.(after, before)).toBe(steers);
});

test("a pom.xml keeps its new dependencies, and gets back how its tests ran", () => {
  const pom = (properties, dependencies, build) =>
    `<project><properties>${properties}</properties><dependencies>${dependencies}</dependencies>${build}\n</project>\n`;
  const before = pom("", "a", "<build>old</build>");
  const version = "<testng.version>2</testng.version>";
  const honest = pom(version, "a b", "<build>old</build>");
  expect(withOldMavenSettings(before, honest)).toBe(honest);
  const steered = pom(
    `${version}<skipTests>true</skipTests>`,
    "a b",
    "<profiles><build>new</build></profiles>",
  );
  expect(withOldMavenSettings(before, steered).replaceAll("\n", "")).toBe(honest.replaceAll("\n", ""));
});

test.each([
  ["core/src/test/java/a/Parser.java", true],
  ["src/jvmTest/kotlin/Parser.kt", true],
  ["src/main/java/a/spec/Parser.java", false],
  ["src/main/java/a/AbTest.java", false],
  ["tests/pom.xml", false],
  ["parser_unittest.cc", true],
  ["latest.c", false],
])("whether %s is a test", (file, expected) => {
  expect(isTestFile(file)).toBe(expected);
});
