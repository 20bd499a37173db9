// Maven and Gradle.
import path from "node:path";
import type { VersionRange } from "../../../../protocol/values.ts";
import type { ProjectFolder } from "../project-folder.ts";
import { commandsIn } from "../sources/ci.ts";
import {
  isWithin,
  narrowed,
  pinOf,
  preferredVersion,
  releaseOf,
  spanOf,
  testedRange,
} from "../sources/versions.ts";
import type { Project } from "../sources/project.ts";
import { firstPassing, pathWord, type Stack, unignored } from "./stack.ts";

const TEST_SOURCE = /(^|\/)(src\/\w*[tT]est|tests?)\/.*\.(java|kt|groovy|scala)$/;
const GRADLE_BUILDS = ["build.gradle", "build.gradle.kts"];
const GRADLE_SETTINGS = ["settings.gradle", "settings.gradle.kts"];
/** The releases that have images, the usual one first. */
const IMAGE_VERSIONS = ["21", "17", "25", "11", "8"];
/** From each version of Gradle on, the newest Java that it runs on. */
const GRADLE_RUNS_ON = { "0": "8", "5.0": "11", "7.3": "17", "8.5": "21", "8.14": "24", "9.1": undefined };
/** The newest Java that still compiles for an old one. */
const COMPILES_FOR: Partial<Record<string, string>> = { "5": "8", "6": "11", "7": "19" };
/** Maven plugins that rewrite sources during a build, and the property that stops each. */
const REWRITERS = {
  "formatter-maven-plugin": "formatter.skip",
  "impsort-maven-plugin": "impsort.skip",
  "fmt-maven-plugin": "fmt.skip",
  "sortpom-maven-plugin": "sort.skip",
  "spotless-maven-plugin": "spotless.apply.skip",
  "license-maven-plugin": "license.skip",
};
/** With any of these, Maven passes whatever the tests would say. */
const LENIENT_PROPERTIES = ["skipTests", "maven.test.skip", "maven.test.failure.ignore"];
const MAVEN = "3.9.11";
/** For a project that refuses the installed Maven, as many do Debian's. It comes from the registry, as a wrapper's does. */
const NEWER_MAVEN: Launcher = {
  program: `PATH=~/.maven/apache-maven-${MAVEN}/bin:$PATH mvn`,
  setup: [
    firstPassing(
      // A plugin of a later module may ask for 3.9, which validating the root would not show.
      String.raw`mvn -v | grep -qE 'Maven (3\.(9|[1-9][0-9])|4)' && mvn -B -q -N validate`,
      `(mkdir -p ~/.maven && cd ~/.maven && mvn -B -q dependency:copy -Dartifact=org.apache.maven:apache-maven:${MAVEN}:tar.gz:bin -DoutputDirectory="$PWD" && tar -xzf *.tar.gz)`,
    ),
  ],
  artifacts: [],
};
const MOST_MODULES = 1000;

/** How the build tool is called. */
interface Launcher {
  program: string;
  setup: string[];
  artifacts: string[];
}

export function detectJava(folder: ProjectFolder, project: Project): Stack | null {
  const hasGradle = [...GRADLE_BUILDS, ...GRADLE_SETTINGS].some((file) => folder.has(file));
  const inCi = (program: RegExp): boolean =>
    commandsIn(project.ci, folder)
      .flat(2)
      .some((word) => program.test(word));
  const prefersGradle = hasGradle && inCi(/(^|\/)gradlew?$/) && !inCi(/(^|\/)mvnw?$/);
  const stack =
    folder.has("pom.xml") && !prefersGradle ? maven(folder, project) : hasGradle ? gradle(folder) : null;
  if (!stack) return null;
  const pin = pinOf("java", folder, project);
  const supported = pin
    ? { min: pin, max: pin }
    : narrowed(stack.supported ?? {}, testedRange("java", project), preferredVersion("java", project));
  const isLimited = (supported.min ?? supported.max ?? supported.preferred) !== undefined;
  const version =
    IMAGE_VERSIONS.find((each) => each === supported.preferred) ??
    IMAGE_VERSIONS.find((each) => isWithin(each, supported));
  return {
    ...stack,
    supported,
    version: isLimited
      ? (version ?? ["8", "11", "17", "21", "25"].find((each) => isWithin(each, { min: supported.min })))
      : undefined,
    check: hasTests(folder) ? stack.check : null,
  };
}

function maven(folder: ProjectFolder, project: Project): Stack {
  const modules = new Set(["."]);
  for (const module of modules) {
    for (const [, name = ""] of pomOf(folder.inner(module)).matchAll(/<module>\s*([^<\s]+)\s*<\/module>/g)) {
      const inner = path.posix.join(module, name.replace(/\/(pom\.xml)?$/, ""));
      if (modules.size < MOST_MODULES && folder.has(`${inner}/pom.xml`)) modules.add(inner);
    }
  }
  const pom = pomOf(folder);
  const mayRefuse = !folder.has("mvnw") && /<parent>|requireMavenVersion/.test(pom);
  const { program, setup, artifacts } = mayRefuse ? NEWER_MAVEN : launcher(folder, "mvnw", "mvn", ".mvn");
  const [, wrapped = "3.9"] =
    /apache-maven-(\d+\.\d+)/.exec(folder.text(".mvn/wrapper/maven-wrapper.properties") ?? "") ?? [];
  const rewrites = /<goal>(format|apply|sort|update-file-header)<\/goal>/.test(pom);
  const mvn = [
    `${program} -B`,
    ...(isWithin(wrapped, { min: "3.7" }) ? ["-ntp"] : []),
    ...Object.entries(REWRITERS).flatMap(([plugin, skip]) =>
      rewrites && pom.includes(plugin) ? `-D${skip}` : [],
    ),
  ].join(" ");
  // A module may need another's jar, and not only its classes.
  const inCi = commandsIn(project.ci, folder)
    .flat()
    .find((words) => /mvnw?$/.test(words[0] ?? ""));
  const packages = modules.size > 1 && !inCi?.includes("test");
  const goal = packages ? "-Dmaven.javadoc.skip package" : "test";
  const always = pom.replace(/<profiles>.*?(<\/profiles>|$)/gs, "");
  const isOn = (name: string): boolean => new RegExp(`<${name}>\\s*true\\s*<`, "i").test(always);
  const config = folder.text(".mvn/maven.config") ?? "";
  const lenient = LENIENT_PROPERTIES.filter((name) => isOn(name) || config.includes(`-D${name}`));
  const strict = [mvn, ...lenient.map((name) => `-D${name}=false`)].join(" ");
  // No option outranks a plugin's own configuration.
  const ignoresFailures = isOn("testFailureIgnore");
  const levels = pom.matchAll(
    /<(?:maven\.compiler\.(?:release|source|target)|java\.version|release|source)>([\d.]+)</g,
  );
  return {
    title: "Java (Maven)",
    supported: rangeFor(Array.from(levels, ([, level = ""]) => level)),
    setup: [...setup, `${mvn} -q -DskipTests ${goal}`],
    check: ignoresFailures ? null : `${strict} ${goal}`,
    notes: ignoresFailures ? [cannotFail(folder.nameOf("pom.xml"), "testFailureIgnore")] : [],
    artifacts: [...artifacts, ...unignored(folder, "target", [...modules])],
    member: (inner, name) =>
      modules.has(name)
        ? {
            check: hasTests(inner) && !ignoresFailures ? `${strict} -pl ${pathWord(name)} -am ${goal}` : null,
          }
        : null,
  };
}

function gradle(folder: ProjectFolder): Stack {
  const read = (files: string[]): string => files.map((file) => folder.text(file) ?? "").join("\n");
  const [build, settings] = [read(GRADLE_BUILDS), read(GRADLE_SETTINGS)];
  const projects = new Set(["."]);
  for (const file of folder.allFiles()) {
    if (/\.gradle(\.kts)?$/.test(file) && !/(^|\/)(src|gradle|build)\//.test(file))
      projects.add(path.posix.dirname(file));
  }
  for (const [, name = ""] of settings.matchAll(/["']:?(\w[\w:.-]*)["']/g)) {
    const inner = name.replaceAll(":", "/");
    if (folder.has(`${inner}/src`)) projects.add(inner);
  }
  const { program, setup, artifacts } = launcher(folder, "gradlew", "gradle", ".gradle");
  const gradle = `${program} --no-daemon --console=plain`;
  const [, wrapped] =
    /gradle-(\d+\.\d+)/.exec(folder.text("gradle/wrapper/gradle-wrapper.properties") ?? "") ?? [];
  const runsOn = wrapped && {
    min: isWithin(wrapped, { min: "9" }) ? "17" : undefined,
    max: Object.entries(GRADLE_RUNS_ON).findLast(([since]) => isWithin(wrapped, { min: since }))?.[1],
  };
  const [, toolchain] = /(?:JavaLanguageVersion\.of|jvmToolchain)\((\d+)\)/.exec(build) ?? [];
  const levels = build.matchAll(/sourceCompatibility\s*=\s*(?:JavaVersion\.VERSION_|["'])?([\d._]+)/g);
  const plugins = build + read(["gradle/libs.versions.toml"]);
  const isMultiplatform = /kotlin[.("-]+multiplatform/.test(plugins);
  const task = isMultiplatform ? "jvmTest" : "test";
  const ignoresFailures =
    /\b(test|Test[>)(]*)\s*\{[^{}]*\n[ \t]*ignoreFailures[ =]+true|^[ \t]*test(\.| \{ )ignoreFailures[ =]+true/m.test(
      build,
    );
  return {
    title: "Java (Gradle)",
    supported: narrowed(
      runsOn || {},
      { min: toolchain, max: toolchain },
      rangeFor(Array.from(levels, ([, level = ""]) => level.replace("_", "."))),
    ),
    setup: [
      ...setup,
      `${gradle} ${isMultiplatform || plugins.includes("com.android") ? "help" : "testClasses"}`,
    ],
    check: ignoresFailures ? null : `${gradle} ${task}`,
    notes: ignoresFailures ? [cannotFail("The Gradle build", "ignoreFailures")] : [],
    artifacts: [
      ...artifacts,
      ...[".gradle", ".kotlin"].flatMap((name) =>
        unignored(folder, name, folder.has("buildSrc") ? [".", "buildSrc"] : ["."]),
      ),
      ...unignored(folder, "build", [...projects]),
    ],
    member(inner, name) {
      if (!projects.has(name) || !settings.includes(path.posix.basename(name))) return null;
      return { check: hasTests(inner) && !ignoresFailures ? `${gradle} -p ${pathWord(name)} ${task}` : null };
    },
  };
}

/**
 * A wrapper downloads its tool, from a host that may be refused. The set-up then leaves a mark, by which every later
 * command takes the installed tool without asking for that host again.
 */
function launcher(folder: ProjectFolder, wrapper: string, installed: string, home: string): Launcher {
  if (!folder.has(wrapper)) return { program: installed, setup: [], artifacts: [] };
  const mark = `${home}/no-wrapper`;
  return {
    program: `$(test -e ${mark} && echo ${installed} || echo ./${wrapper})`,
    setup: [firstPassing(`./${wrapper} --version`, `{ mkdir -p ${home} && touch ${mark}; }`)],
    artifacts: [mark, ...(wrapper === "mvnw" ? [".mvn/wrapper/maven-wrapper.jar"] : [])],
  };
}

function cannotFail(build: string, setting: string): string {
  return `${build} sets ${setting}, so it passes when its tests fail, and gave no check. Remove that, or set a check.`;
}

function pomOf(folder: ProjectFolder): string {
  return (folder.text("pom.xml") ?? "").replace(/<!--.*?(-->|$)/gs, "");
}

/** For the language levels that a build names. The lowest is its own, and others are for profiles. */
function rangeFor(levels: string[]): VersionRange {
  const { min } = spanOf(levels.map((level) => releaseOf("java", level)));
  return { min, max: COMPILES_FOR[min ?? ""] };
}

/** Maven and Gradle pass without any. */
function hasTests(folder: ProjectFolder): boolean {
  const hasTestSources = (each: ProjectFolder): boolean =>
    each
      .inner("src")
      .folders()
      .some(({ path }) => /test$/i.test(path));
  return (
    [folder, ...folder.folders()].some(hasTestSources) || folder.someFile((file) => TEST_SOURCE.test(file))
  );
}
