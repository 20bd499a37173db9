// The programs that pitwall's scripts need, so that a missing or old one is named before a task starts.
import { nativeModuleProblem } from "../native-modules.ts";
import type { Host, Probe, Unusable } from "./backend.ts";
import { findProgram, runShortCommand, SYSTEM_PATH } from "./backends/local-process.ts";
import { isOlder, numbersOf } from "./versions.ts";

const OLDEST_BASH = "4.4";

const TOOLS = "awk cat chmod cp cut df du find git grep head mkdir mktemp mv rm sed tail touch tr wc xargs";

/** Prints bash's version, and then each tool or option that is missing. It has to run on bash 3.2. */
const SURVEY = `
  bash --norc -c 'echo "$BASH_VERSION"'
  for tool; do type -P "$tool" > /dev/null || echo "$tool"; done
  ! type -P xargs > /dev/null || xargs -0 -r true < /dev/null || echo "xargs -r"
  readlink -f / > /dev/null || echo "readlink -f"`;

/** For a backend that runs this machine's own programs. `isolates`: it adds the system's folders, and a relay. */
export async function withLocalPrograms(
  host: Host,
  { isolates }: { isolates: boolean },
  probe: () => Promise<Probe>,
): Promise<Probe> {
  const PATH = [host.env.PATH ?? SYSTEM_PATH, ...(isolates ? [SYSTEM_PATH] : [])].join(":");
  const tools = [...TOOLS.split(" "), ...(isolates ? ["perl"] : [])];
  if (!findProgram("bash", { env: { PATH } })) return { detail: "bash is not on PATH", fix: bashAdvice() };
  const [probed, lack] = await Promise.all([probe(), findLack(host, PATH, tools)]);
  return "fix" in probed ? probed : (lack ?? probed);
}

async function findLack(host: Host, PATH: string, tools: string[]): Promise<Unusable | undefined> {
  const { output } = await runShortCommand(host, ["bash", "--norc", "-c", SURVEY, "bash", ...tools], {
    PATH,
  });
  const [version = "", ...missing] = output.trim().split("\n");
  if (isOlder(version, OLDEST_BASH)) {
    const bash = findProgram("bash", { env: { PATH } }) ?? "bash";
    const detail = `${bash} is bash ${numbersOf(version).join(".")}, and pitwall needs ${OLDEST_BASH} or later`;
    return { detail, fix: bashAdvice() };
  }
  if (missing.length > 0) {
    const fix =
      process.platform === "darwin"
        ? "Run `brew install coreutils findutils`, and put their gnubin folders first on PATH. Or use Docker."
        : "Install that with your system's package manager, and see that it is on PATH.";
    return { detail: `pitwall's scripts need ${missing.join(", ")}, which this PATH lacks`, fix };
  }
  return import("node-pty").then(
    () => undefined,
    (error: unknown) => {
      const fix = nativeModuleProblem(error);
      if (fix === undefined) throw error;
      return { detail: "node-pty does not load", fix };
    },
  );
}

function bashAdvice(): string {
  return process.platform === "darwin"
    ? "Run `brew install bash`, and put it first on PATH. Or use Docker."
    : `Install bash ${OLDEST_BASH} or later, and put it first on PATH. Or use Docker.`;
}
