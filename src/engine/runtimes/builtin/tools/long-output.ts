import { type Control, MAX_WHOLE_MEGABYTES, type Printed } from "../../../../sandbox/sandbox.ts";

const FILES_KEPT = 10;

// Files are numbered in order, and each new one takes the place of the one that is $1 older.
const KEEP = `
  set -e
  folder=$HOME/.pitwall/output
  mkdir -p "$folder"
  number=1
  for file in "$folder"/*.txt; do
    name=\${file##*/}
    if [[ $name =~ ^([1-9][0-9]*)\\.txt$ ]] && ((BASH_REMATCH[1] >= number)); then number=$((BASH_REMATCH[1] + 1)); fi
  done
  rm -f "$folder/$((number - $1)).txt"
  cat > "$folder/$number.txt"
  printf %s "$folder/$number.txt"`;

/** The output to show. If it was cut, the whole goes into a file in the sandbox, which a last line names. */
export async function keptWhole(control: Control, { output, whole }: Printed): Promise<string> {
  return whole === undefined ? output : `${output.trimEnd()}\n${await keep(control, whole)}\n`;
}

/** Returns the line that says where the text is. */
export async function keep(control: Control, whole: string): Promise<string> {
  const input = Buffer.from(whole);
  const kept = await control.run(KEEP, { args: [String(FILES_KEPT)], input }).catch(() => null);
  const extent =
    input.length > MAX_WHOLE_MEGABYTES * 2 ** 20
      ? `The first ${MAX_WHOLE_MEGABYTES} MB and the end of this output are`
      : "The whole output is";
  const note =
    kept?.exitCode === 0 ? `${extent} in ${kept.stdout.toString()}` : "The whole output could not be kept.";
  return `[${note}]`;
}
