// Recognizes commands that publish, or write to a service outside the sandbox.
import type { Invocation } from "./analyze.ts";
import { matchLoosely, parseRule } from "./rules.ts";
import {
  type Arguments,
  byProgram,
  list,
  phrases,
  splitArguments,
  VALUED_OPTIONS,
  valuesOf,
} from "./shell/arguments.ts";
import { isLiteral, isOption, programName, UNKNOWN } from "./shell/words.ts";

/** Each is matched like a deny rule that ends in `*`. */
const WRITES_REMOTELY = phrases(
  "git push|send-pack|send-email|http-push|imap-send",
  "git lfs|subtree push",
  "git svn dcommit",
  "hg|jj|dvc push",
  "jj git push",
  "svn commit|ci|import",
  "npm|pnpm|yarn|bun publish|unpublish|deprecate",
  "npm|pnpm dist-tag|owner add|rm",
  "npm access set|grant|revoke",
  "yarn npm publish",
  "yarn workspace * publish",
  "lerna|changeset|jsr|deno|vsce|ovsx publish",
  "semantic-release|release-it|np|gh-pages",
  "cargo publish|yank|owner",
  "twine upload",
  "uv|poetry|hatch|flit|pdm|maturin publish",
  "gem push|yank",
  "dotnet nuget push|delete",
  "nuget push",
  "mvn|mvnw * deploy|release:perform",
  "gradle|gradlew * publish",
  "dart|flutter pub publish",
  "mix hex.publish",
  "goreleaser release",
  "docker|podman|buildah|nerdctl|docker-compose|oras|crane push",
  "docker|podman image|manifest|compose push",
  "docker|podman build|buildx --push",
  "skopeo copy|delete|sync",
  "hf|huggingface-cli upload",
  "terraform|tofu|terragrunt apply|destroy|import",
  "pulumi up|destroy",
  "cdk|sam|serverless|sls|firebase|netlify|fly|flyctl|wrangler deploy|destroy|publish|delete|remove",
  "wrangler pages deploy",
  "supabase db push",
  "rclone copy|copyto|sync|move|delete|purge",
  "ssh|scp|sftp|mosh|ftp|lftp|ssh-copy-id|ansible|ansible-playbook|sendmail|mail",
).map((phrase) => parseRule(`${phrase} *`));

/** Clients of a remote service. Any use counts as a write, unless its operands start with one of these. */
const SERVICE_READS = byProgram<RegExp[]>({
  "gh glab": [
    /^\S+ (view|list|ls|status|diff|checks|checkout|clone|download|watch|get|trace)\b/,
    /^(search|status|browse|config|completion|alias)\b/,
  ],
  aws: [
    /^\S+ (describe|list|get|head|batch-get)-/,
    /^\S+ (ls|wait|scan|query|tail|help)\b/,
    /^configure\b/,
    /^s3 (cp|sync) s3:\S+ (?!s3:|\uE000)/,
  ],
  "gcloud az doctl": [
    /^((?!deploy |create |delete |update )[a-z-]+ ){0,4}(list|describe|show|get|read|ls|cat|info)( |$)/,
    /^config\b/,
  ],
  gsutil: [/^(ls|cat|stat|du)\b/, /^(cp|rsync) gs:\S+ [^:\uE000]+$/],
  "kubectl oc": [
    /^(get|describe|logs|top|explain|diff|config|wait|kustomize|api-\w+|cluster-info)\b/,
    /^(rollout (status|history)|auth can-i)\b/,
  ],
  helm: [/^(list|ls|status|get|show|history|search|template|lint|repo|dep|dependency|pull|package|create)\b/],
  "heroku vercel": [/^(logs|ls|list|inspect|whoami|dev|build|pull)\b/],
});

/** Service clients that deploy when given no subcommand. */
const DEPLOYS_BY_DEFAULT = list("vercel");

const HTTP_CLIENTS = byProgram<HttpClient>({
  curl: {
    method: list("-X --request"),
    body: list(
      "-d -F -T --data --data-ascii --data-binary --data-raw --data-urlencode --json --form --form-string --upload-file",
    ),
    reroute: list("-x --proxy --connect-to --resolve"),
    valued:
      list(`-H -o -u -A -b -c -e -m -w -D -r -C -E --header --output --user --user-agent --cookie --cookie-jar
      --referer --max-time --connect-timeout --write-out --dump-header --retry --retry-delay --cacert --noproxy`),
  },
  wget: {
    method: ["--method"],
    body: list("--post-data --post-file --body-data --body-file"),
    valued: list("-O -o -P -T -t -U --header --output-document --timeout --tries"),
  },
});

/** `gh api` and `glab api`. */
const API_SUBCOMMAND: HttpClient = {
  method: list("-X --method"),
  body: list("-f -F --field --raw-field --input"),
  valued: list("-H -q -t -p --header --jq --template --preview --hostname --cache"),
};

/** Clients that take the method and the fields as operands: `http POST example.com name=value`. */
const HTTPIE = list("http https xh");
const RAW_SOCKETS = list("nc ncat netcat telnet");

const READING_METHOD = /^(GET|HEAD|OPTIONS)$/i;
const LOOPBACK =
  /^(\w+:\/\/)?([^/@?#]*@)?(localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1\])(:[\d\uE000]+)?([/?#\uE001]|$)/i;

/** How an HTTP client is told to write. */
interface HttpClient {
  method: string[];
  body: string[];
  /** Options that send the request somewhere other than its URL says. */
  reroute?: string[];
  /** Its other options that take a value, so that the value is not taken for a URL. */
  valued: string[];
}

/** Whether it publishes, or writes to a service outside the sandbox. */
export function writesRemotely({ words, input }: Invocation): boolean {
  const [command = "", ...args] = words;
  const program = programName(command);
  // With an unknown program, as in `$GIT push`, go by the subcommand.
  if (!isLiteral(program)) return args[0] === "push" || args[0] === "publish";
  if (args.length === 1 && /^(--version|--help|-V|help|version)$/.test(args[0] ?? "")) return false;

  const client = HTTP_CLIENTS.get(program);
  if (client) return sendsToRemote(client, args);
  const reads = SERVICE_READS.get(program);
  if (reads) return writesToService(program, args, reads);
  if (program === "rsync") return rsyncUploads(args);
  if (HTTPIE.includes(program)) return httpieWrites(args, input);
  if (RAW_SOCKETS.includes(program)) return input !== undefined && !args.some(isLoopback);

  return WRITES_REMOTELY.some((rule) => {
    if (rule.words[0] !== program) return false;
    const match = matchLoosely(rule, words);
    // Any variable could hold an option, so only a subcommand is guessed at.
    return match === "yes" || (match === "maybe" && !rule.words.some(isOption));
  });
}

function isLoopback(url: string): boolean {
  return LOOPBACK.test(url);
}

function splitRequest({ method, body, reroute = [], valued }: HttpClient, args: string[]): Arguments {
  return splitArguments(args, [...method, ...body, ...reroute, ...valued, "--url"]);
}

function sendsToRemote(client: HttpClient, args: string[]): boolean {
  const request = splitRequest(client, args);
  const sendsBody =
    valuesOf(request, client.body).length > 0 && valuesOf(request, ["-G", "--get"]).length === 0;
  if (!sendsBody && valuesOf(request, client.method).every((method) => READING_METHOD.test(method)))
    return false;
  const urls = [...request.operands, ...valuesOf(request, ["--url"])];
  return urls.length === 0 || !urls.every(isLoopback) || valuesOf(request, client.reroute ?? []).length > 0;
}

function writesToService(program: string, args: string[], reads: RegExp[]): boolean {
  const { operands } = splitArguments(args, VALUED_OPTIONS.get(program));
  if (operands.length === 0) return DEPLOYS_BY_DEFAULT.includes(program);
  if (operands[0] === "api") return apiCallWrites(args);
  const asksForHelp =
    operands[0] === "help" ||
    operands[0] === "version" ||
    (args.at(-1) === "--help" && !isOption(args.at(-2) ?? ""));
  return !asksForHelp && !reads.some((read) => read.test(operands.join(" ")));
}

/** Fields turn `gh api` into a POST unless it names a method. A GraphQL query is a POST that only reads. */
function apiCallWrites(args: string[]): boolean {
  const request = splitRequest(API_SUBCOMMAND, args);
  const fields = valuesOf(request, API_SUBCOMMAND.body);
  if (request.operands[1] === "graphql") {
    const query = fields.find((field) => field.startsWith("query="));
    return query === undefined || query.includes(UNKNOWN) || /^query=@|\bmutation\b/.test(query);
  }
  const method = valuesOf(request, API_SUBCOMMAND.method).at(-1);
  return method === undefined ? fields.length > 0 : !READING_METHOD.test(method);
}

function rsyncUploads(args: string[]): boolean {
  const [, ...destinations] = splitArguments(args, ["-e", "--exclude"]).operands;
  return destinations.some((operand) => /^[^/]+:/.test(operand));
}

function httpieWrites(args: string[], input: string | undefined): boolean {
  const { operands } = splitArguments(args, ["-a", "--auth", "-o", "--output"]);
  const method = /^(get|head|options|post|put|patch|delete)$/i.test(operands[0] ?? "")
    ? operands.shift()
    : undefined;
  const [url = "", ...items] = operands;
  const hasBody = input !== undefined || items.some((item) => /^[^:=]+(:?=(?!=)|@)/.test(item));
  return (method ? !READING_METHOD.test(method) : hasBody) && !url.startsWith(":") && !isLoopback(url);
}
