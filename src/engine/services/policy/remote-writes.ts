import { VALUED_OPTIONS } from "./programs/options.ts";
import {
  API_SUBCOMMAND,
  DEPLOYS_BY_DEFAULT,
  HTTP_CLIENTS,
  type HttpClient,
  HTTPIE,
  RAW_SOCKETS,
  SERVICE_READS,
  WRITES_REMOTELY,
} from "./programs/risky.ts";
import { catches, parseRule } from "./rules.ts";
import { type Arguments, splitArguments, valuesOf } from "./shell/arguments.ts";
import { isLiteral, isOption, programName, UNKNOWN } from "./shell/words.ts";
import type { Invocation } from "./survey.ts";

const RULES = WRITES_REMOTELY.map((phrase) => parseRule(`${phrase} *`));
const READING_METHOD = /^(GET|HEAD|OPTIONS)$/i;
const LOOPBACK =
  /^(\w+:\/\/)?([^/@?#]*@)?(localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1\])(:[\d\uE000]+)?([/?#\uE001]|$)/i;

/** Whether it publishes, or writes to a service outside the sandbox. */
export function writesRemotely({ words, input }: Invocation): boolean {
  const [command = "", ...args] = words;
  const program = programName(command);
  // `$GIT push` says enough.
  if (!isLiteral(program)) return args[0] === "push" || args[0] === "publish";
  if (args.length === 1 && /^(--version|--help|-V|help|version)$/.test(args[0] ?? "")) return false;

  const client = HTTP_CLIENTS.get(program);
  if (client) return sendsToRemote(client, args);
  const reads = SERVICE_READS.get(program);
  if (reads) return writesToService(program, args, reads);
  if (program === "rsync") return rsyncUploads(args);
  if (HTTPIE.includes(program)) return httpieWrites(args, input);
  if (RAW_SOCKETS.includes(program)) return input !== undefined && !args.some(isLoopback);

  return RULES.some((rule) => {
    if (rule.words[0] !== program) return false;
    const match = catches(rule, words);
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
