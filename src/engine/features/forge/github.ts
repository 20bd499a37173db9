import { execFile, spawn } from "node:child_process";
import { promisify } from "node:util";
import { z } from "zod";
import { Failure, messageOf, UsageError } from "../../../protocol/failure.ts";
import { shorten } from "../../../protocol/text.ts";
import { CommitId, type PullRequest } from "../../../protocol/values.ts";
import type { Git } from "../../services/git/git.ts";
import { pushAddress } from "../../services/git/remotes.ts";

export const PAGE_SIZE = 100;
export const MAX_PAGES = 10;
const TIMEOUT_MS = 2 * 60_000;
const MAX_ANSWER_LENGTH = 16_000_000;
const NOT_LOGGED_IN = 4;
const ADDRESS =
  /^(?:\w[\w+]*:\/\/(?:[^/]*@)?([^/:]+)(?::\d+)?\/|(?:[^/@]+@)?([^/:]+):\/?)([\w.-]+\/[\w.-]+?)(?:\.git)?\/?$/;
/** These would make gh print for a person. */
const DISPLAY_VARIABLES = /^(GH_FORCE_TTY|CLICOLOR_FORCE|GH_DEBUG|DEBUG)$/;
/** Without it, a recent gh refuses to print a log that has colours. An older one does not know it. */
const WITH_COLOURS = "--allow-escape-sequences";

const ApiErrors = z.object({
  errors: z
    .array(
      z.object({ message: z.string().optional(), field: z.string().optional(), code: z.string().optional() }),
    )
    .optional(),
});

export interface RepositoryAddress {
  host: string;
  /** As `owner/name`. */
  repository: string;
}

/** What pitwall reads of GitHub's record of a pull request. The repository of a fork that was deleted is null. */
export const Pull = z.object({
  number: z.int(),
  html_url: z.string(),
  state: z.enum(["open", "closed"]),
  merged_at: z.string().nullable(),
  body: z.string().nullable(),
  head: z.object({ ref: z.string(), sha: CommitId, repo: z.object({ full_name: z.string() }).nullable() }),
  base: z.object({ ref: z.string(), repo: z.object({ full_name: z.string() }) }),
});
export type Pull = z.infer<typeof Pull>;

/** One repository's API, through the caller's own `gh`, on the host. pitwall never asks gh for its token. */
export class GitHub {
  readonly place: RepositoryAddress;
  readonly #env: Record<string, string>;

  constructor(place: RepositoryAddress, env: Record<string, string>) {
    this.place = place;
    this.#env = Object.fromEntries(Object.entries(env).filter(([name]) => !DISPLAY_VARIABLES.test(name)));
  }

  /** `path` is below the repository's address. */
  async get<Answer>(path: string, schema: z.ZodType<Answer>): Promise<Answer> {
    return parsed(schema, await this.#api([this.#endpoint(path)]));
  }

  async send<Answer>(
    method: "POST" | "PATCH",
    path: string,
    body: object,
    schema: z.ZodType<Answer>,
  ): Promise<Answer> {
    return parsed(schema, await this.#api([this.#endpoint(path), "--method", method], body));
  }

  /** Every page of a list, up to the limit. */
  async all<Item>(path: string, page: z.ZodType<Item[]>): Promise<Item[]> {
    const items: Item[] = [];
    for (let number = 1; number <= MAX_PAGES && items.length === (number - 1) * PAGE_SIZE; number++)
      items.push(...(await this.get(`${path}?per_page=${PAGE_SIZE}&page=${number}`, page)));
    return items;
  }

  async query<Answer>(query: string, variables: object, schema: z.ZodType<Answer>): Promise<Answer> {
    const [owner, name] = this.place.repository.split("/");
    return parsed(schema, await this.#api(["graphql"], { query, variables: { owner, name, ...variables } }));
  }

  /** With its escape sequences. Of a very long one, only the end. */
  log(path: string): Promise<string> {
    return this.#api([this.#endpoint(path), WITH_COLOURS]).catch((error: unknown) => {
      if (!messageOf(error).includes(`unknown flag: ${WITH_COLOURS}`)) throw error;
      return this.#api([this.#endpoint(path)]);
    });
  }

  #endpoint(path: string): string {
    return `repos/${this.place.repository}${path}`;
  }

  #api(args: string[], body?: object): Promise<string> {
    const { host } = this.place;
    const child = spawn("gh", ["api", ...args, `--hostname=${host}`, ...(body ? ["--input", "-"] : [])], {
      cwd: "/",
      env: { ...this.#env, GH_PROMPT_DISABLED: "1", GH_NO_UPDATE_NOTIFIER: "1" },
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    child.stdin.on("error", () => undefined).end(body && JSON.stringify(body));
    let [stdout, stderr] = ["", ""];
    child.stdout.setEncoding("utf8").on("data", (text: string) => {
      stdout += text;
      if (stdout.length > 2 * MAX_ANSWER_LENGTH) stdout = stdout.slice(-MAX_ANSWER_LENGTH);
    });
    child.stderr.setEncoding("utf8").on("data", (text: string) => (stderr += text));
    return new Promise((resolve, reject) => {
      child.once("error", ({ name, message }) =>
        reject(
          name === "AbortError"
            ? new Failure(`${host} did not answer within 2 minutes. Try again.`)
            : new UsageError(
                `Cannot run gh (${message}). Install the GitHub CLI, then run \`gh auth login\`.`,
              ),
        ),
      );
      child.once("close", (exitCode) => {
        if (exitCode === 0) resolve(stdout);
        else if (exitCode === NOT_LOGGED_IN || stderr.includes("HTTP 401")) reject(notLoggedIn(host));
        else reject(refused(host, (args[0] ?? "").replace(/^repos\/|\?.*/g, ""), stdout, stderr));
      });
    });
  }
}

/** The repository that a git remote fetches from, or the one that it pushes to. */
export async function addressOf(
  repo: Git,
  remote: string,
  way: "fetch" | "push" = "fetch",
): Promise<RepositoryAddress> {
  const pushing = way === "push" ? await pushAddress(repo, remote) : null;
  const addresses = [
    pushing ?? (await repo.ask(["config", `remote.${remote}.url`])),
    await repo.ask(["remote", "get-url", ...(pushing ? ["--push"] : []), remote]),
  ];
  // The second has `insteadOf` applied, and counts where the first is only a short form.
  const places = addresses.flatMap((address) => {
    const [, inUrl, inScp, repository] = ADDRESS.exec(address ?? "") ?? [];
    const host = inUrl ?? inScp;
    return host && repository ? [{ host, repository, isSsh: !address?.startsWith("http") }] : [];
  });
  const place = places.find(({ host }) => host.includes(".")) ?? places[0];
  if (!place)
    throw new UsageError(
      `The remote ${remote} is not a repository on GitHub. Push the task's branch yourself.`,
    );
  const host = place.isSsh ? await resolveSshAlias(place.host) : place.host;
  return {
    host: host.toLowerCase().replace(/^(ssh|www)\.(?=github\.com$)/, ""),
    repository: place.repository,
  };
}

export function linkTo(
  { place }: GitHub,
  { number, html_url: url, head }: Pull,
  remote: string,
): PullRequest {
  return { ...place, number, url, remote, branch: head.ref };
}

/** People with two accounts name GitHub by an alias in their SSH config. `ssh -G` only reads that file. */
async function resolveSshAlias(host: string): Promise<string> {
  const { stdout } = await promisify(execFile)("ssh", ["-G", "--", host]).catch(() => ({ stdout: "" }));
  return /^hostname (.+)$/m.exec(stdout)?.[1] ?? host;
}

function notLoggedIn(host: string): Failure {
  const other = host === "github.com" ? "" : " If that is no GitHub server, push the task's branch yourself.";
  return new UsageError(`gh is not logged in to ${host}. Run \`gh auth login --hostname ${host}\`.${other}`);
}

function refused(host: string, what: string, stdout: string, stderr: string): Failure {
  // GitHub gives this answer for a private repository too.
  if (stderr.includes("HTTP 404"))
    return new Failure(
      `${host} has no ${what}, or your account cannot see it (HTTP 404). \`gh auth status\` shows the account.`,
    );
  const said = stderr.trim().replace(/^gh: /, "");
  const details = detailsIn(stdout).filter((detail) => !said.includes(detail));
  return new Failure(
    shorten(`The call for ${what} on ${host} failed: ${[said, ...details].join("; ")}`, 1000),
  );
}

/** Of "Validation Failed", gh does not print what was wrong. */
function detailsIn(answer: string): string[] {
  try {
    const { errors = [] } = ApiErrors.parse(JSON.parse(answer));
    return errors.map(({ message, field, code }) => message ?? `${field ?? "a field"} is ${code ?? "wrong"}`);
  } catch {
    return [];
  }
}

function parsed<Answer>(schema: z.ZodType<Answer>, text: string): Answer {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    throw new Failure(`gh gave an answer that pitwall cannot read: ${shorten(text, 200)}`);
  }
}
