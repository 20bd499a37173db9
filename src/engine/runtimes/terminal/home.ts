// The folder in which an interactive program keeps a task's settings and history, and its link to the shared sign-in.
import { createHash } from "node:crypto";
import path from "node:path";
import { Failure } from "../../../protocol/failure.ts";
import { SIGN_IN_PATH } from "../../../sandbox/backend.ts";
import { quote } from "../../../sandbox/quote.ts";
import type { Control } from "../../../sandbox/sandbox.ts";
import type { Block } from "../../services/model/messages.ts";
import type { Launch } from "./vendors.ts";

/**
 * The program's file is a link to the shared one, so that what it writes in place reaches every task at once. A file
 * that it has renamed over the link is moved across, and a link that it has deleted means that it has signed out.
 * A link in the shared file's place would let one task choose which of another's files its program overwrites.
 * All of this happens inside the sandbox, and only whether there is a sign-in comes out.
 */
const SHARE_SIGN_IN = `
own=$1 shared=$2 wasLinked=$3 moving=$2.$RANDOM$RANDOM
[[ -L $shared ]] && rm -f "$shared"
if [[ -f $own && ! -L $own ]]; then
  if [[ $shared -nt $own ]]; then rm -f "$own"; else mv -f "$own" "$moving" && mv -f "$moving" "$shared"; fi
elif [[ $wasLinked && ! -L $own && -d \${own%/*} ]]; then
  rm -f "$shared"
fi
[[ -L $own ]] || { mkdir -p "\${own%/*}" && ln -s "$shared" "$own"; }
[[ -s $shared ]]`;

export class ProgramHome {
  private wasLinked = false;

  constructor(
    private readonly control: Control,
    readonly path: string,
  ) {}

  /** Whether the program's last conversation here was this session's. A workspace that was lost has none. */
  async holds(session: string): Promise<boolean> {
    const args = [this.fileOf("session"), session];
    return (await this.control.run('[[ $(<"$1") == "$2" ]]', { args })).exitCode === 0;
  }

  /** Returns its path. pitwall's own files are kept apart from the program's. */
  async write(name: string, content: string | Buffer): Promise<string> {
    const file = this.fileOf(name);
    const options = { args: [file], input: Buffer.from(content) };
    const { exitCode, stderr } = await this.control.run('mkdir -p "${1%/*}" && cat >"$1"', options);
    if (exitCode !== 0) throw new Failure(`Could not write ${file} in the sandbox: ${stderr.trim()}.`);
    return file;
  }

  writeImage({ source: { data, media_type: type } }: Extract<Block, { type: "image" }>): Promise<string> {
    const name = createHash("sha256").update(data).digest("hex").slice(0, 12);
    return this.write(`${name}.${type.replace("image/", "")}`, Buffer.from(data, "base64"));
  }

  /** Returns the command that starts the program. Its arguments are in a file, so nothing of them is typed. */
  async writeLauncher(program: string[], { env, before, args }: Launch, cwd: string): Promise<string> {
    const lines = [
      "set -e",
      `cd -- ${quote(cwd)}`,
      ...Object.entries(env).map(([name, value]) => `export ${name}=${quote(value)}`),
      `set -- ${program.map(quote).join(" ")}`,
      String.raw`printf '\e[H\e[2J'`,
      ...before,
      `exec "$@" ${args.map(quote).join(" ")}`,
    ];
    return `bash ${quote(await this.write("start", `${lines.join("\n")}\n`))}`;
  }

  /** Call it again and again while the program runs, and once after. Returns whether there is a sign-in. */
  async shareSignIn(file: string): Promise<boolean> {
    const shared = `${SIGN_IN_PATH}/${path.posix.basename(file)}`;
    const args = [`${this.path}/${file}`, shared, this.wasLinked ? "yes" : ""];
    const { exitCode } = await this.control.run(SHARE_SIGN_IN, { args });
    this.wasLinked = true;
    return exitCode === 0;
  }

  private fileOf(name: string): string {
    return `${this.path}/pitwall/${name}`;
  }
}
