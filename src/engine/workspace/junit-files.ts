import type { Control } from "../../sandbox/sandbox.ts";

/** Prints the repository's root and a folder for reports. The pause makes every later file newer than the stamp. */
const PREPARE = `
  set -e
  folder=$HOME/.pitwall/reports
  mkdir -p "$folder"
  touch "$folder/stamp"
  sleep 0.02
  printf '%s\\0' "$PWD" "$folder"`;

const NEW_REPORTS = `
  find . "$1" \\( -name node_modules -o -name .git \\) -prune -o -type f -name '*.xml' -newer "$1/stamp" -size -8192k -print0 |
    while IFS= read -rd '' file; do
      if grep -q '<testsuite' "$file"; then cat "$file"; printf '\\0'; fi
    done`;

export interface JunitFiles {
  /** The repository's root, and a folder outside it where a runner may write its report. */
  root: string;
  folder: string;
  /** The reports that have been written in either since. */
  read(): Promise<string[]>;
}

/** Call it before a run of tests. */
export async function watchJunitFiles(control: Control): Promise<JunitFiles> {
  const [root = "", folder = ""] = (await control.run(PREPARE)).stdout.toString().split("\0");
  const read = async (): Promise<string[]> => {
    const found = await control.run(NEW_REPORTS, { args: [folder] }).catch(() => null);
    return found?.stdout.toString().split("\0") ?? [];
  };
  return { root, folder, read };
}
