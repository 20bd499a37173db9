import type { ProjectFolder } from "../project-folder.ts";
import { commandsIn } from "../sources/ci.ts";
import { optionValues } from "../sources/shell-text.ts";
import type { Project } from "../sources/project.ts";
import type { Stack } from "./stack.ts";

const BUILD = ".cmake-build";
/** Marks the folder as a cache, so that the sources which CMake writes there are not taken for the agent's. */
const CACHE_TAG = `echo 'Signature: 8a477f597d28d172789f06886806bc55' > ${BUILD}/CACHEDIR.TAG`;
const ADDS_TESTS =
  /\b(enable_testing|add_test|\w+_discover_tests|gtest_add_tests)\s*\(|\binclude\s*\(\s*CTest\b/i;
/** Such as `FMT_TEST`, `BUILD_TESTING` and `gtest_build_tests`, but not `BUILD_CUDA_TESTS`. */
const TEST_OPTION = /^([a-z\d]+_){0,2}((build|enable|with)_?)?(unit_?)?test(s|ing)?$/i;
const SPECIAL_TESTS =
  /fuzz|valgrind|bench|perf|cuda|gpu|system|extern|install|integration|slow|long|stress|extra|manual|network|online|package|disable|skip|(^|_)(no|not|without|omit|exclude|use|only)_/i;
const WRITES_TO_SOURCE =
  /\b(file\s*\(\s*(RENAME|REMOVE|WRITE|APPEND)|configure_file\s*\(\s*\S+)\s+"?\$\{\w*SOURCE_DIR\}/i;

export function detectCmake(folder: ProjectFolder, project: Project): Stack | null {
  const read = (each: ProjectFolder): string =>
    (each.text("CMakeLists.txt") ?? "").replace(/(^|\s)#.*/gm, "");
  const own = read(folder);
  if (!/\bproject\s*\(/i.test(own)) return null;
  const included = folder.files("cmake").map((file) => folder.text(`cmake/${file}`) ?? "");
  const lists = [own, ...folder.folders().map(read)].join("\n");
  if (!ADDS_TESTS.test([lists, ...included].join("\n"))) return { title: "CMake", setup: [], check: null };

  const declared = Array.from(own.matchAll(/option\s*\(\s*(\w+)/gi), ([, name = ""]) => name);
  const inCi = commandsIn(project.ci, folder)
    .flat()
    .flatMap((words) => (words[0] === "cmake" ? optionValues(words, "-D") : []))
    .flatMap((setting) => /^(\w+)(?::BOOL)?=(?:on|1|true)$/i.exec(setting)?.[1] ?? []);
  const options = [...new Set([...declared, ...inCi])]
    .filter((name) => TEST_OPTION.test(name) && !SPECIAL_TESTS.test(name))
    .map((name) => `-D${name}=ON`);
  // CMake 4 refuses a project that asks for less than 3.5.
  if (/cmake_minimum_required\s*\(\s*VERSION\s+(2\.|3\.[0-4]\b)/i.test(own))
    options.push("-DCMAKE_POLICY_VERSION_MINIMUM=3.5");
  // Such a build would change tracked files, so it gets a copy. tar keeps the times, and so the build stays incremental.
  const isCopied = WRITES_TO_SOURCE.test(own);
  const source = isCopied ? `${BUILD}/source` : ".";
  const copy = `rm -rf ${source} && mkdir -p ${source} && tar -cf - --exclude=./.git --exclude=./${BUILD} . | tar -xf - -C ${source}`;
  return {
    title: "CMake",
    setup: [`mkdir -p ${BUILD}`, CACHE_TAG],
    check: [
      ...(isCopied ? [copy] : []),
      [`cmake -S ${source} -B ${BUILD}`, ...options].join(" "),
      `cmake --build ${BUILD} --parallel 2`,
      `(cd ${BUILD} && ctest --output-on-failure --no-tests=error)`,
    ].join(" && "),
    artifacts: [BUILD],
  };
}
