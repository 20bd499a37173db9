// The CAs that the engine trusts: Node's, the system's, and those that a client's settings add.
import { readdirSync, statSync } from "node:fs";
import path from "node:path";
import { createSecureContext, rootCertificates, type SecureContext } from "node:tls";
import { readText, type ToolSettings } from "./package-managers.ts";

/** Each of these replaces a tool's roots, so its file must hold the public ones too. */
export const BUNDLE_VARIABLES = [
  "SSL_CERT_FILE",
  "CURL_CA_BUNDLE",
  "REQUESTS_CA_BUNDLE",
  "PIP_CERT",
  "GIT_SSL_CAINFO",
  "CARGO_HTTP_CAINFO",
];
const FILE_VARIABLES = [...BUNDLE_VARIABLES, "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE"];
/** Where an administrator adds a CA to the system's store, which a Docker image does not share. */
const SYSTEM_CA_FOLDERS = ["/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors"];
/** The whole store of Debian and Arch, Fedora, SUSE, and Alpine and macOS. */
const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];

export interface ClientCertificate {
  cert: string;
  key: string;
}

type Certificate = [identity: string, pem: string];

/** The identities of Node's roots. */
let roots: Set<string> | undefined;
/** By file. */
const searched = new Map<string, { stamp: string; added: Certificate[] }>();
/** By private CAs and client certificate. Making one parses every root. */
const contexts = new Map<string, SecureContext>();

/** The CAs that the person's variables and package managers add to Node's roots. */
export function privateCasIn(env: Record<string, string>, tools: ToolSettings[]): string[] {
  const configured = tools.map((tool) => tool.caFile);
  const named = FILE_VARIABLES.map((name) => env[name]);
  const folders = [...SYSTEM_CA_FOLDERS, ...(env.SSL_CERT_DIR?.split(":") ?? [])];
  const files = new Set([...named, ...configured, ...folders.flatMap(filesIn)]);
  return [...new Map([...files].flatMap((file) => (file ? addedBy(file) : []))).values()];
}

/** What a file has beyond Node's roots. A whole bundle is slow to search, so only a changed one is read again. */
function addedBy(file: string): Certificate[] {
  const stamp = stampOf(file);
  let known = searched.get(file);
  if (known?.stamp !== stamp) {
    const found = certificatesIn(readText(file));
    const added = found.filter(([name]) => !(roots ??= new Set(rootCertificates.map(identity))).has(name));
    searched.set(file, (known = { stamp, added }));
  }
  return known.added;
}

function stampOf(file: string): string {
  try {
    const { ino, size, ctimeMs } = statSync(file);
    return [ino, size, ctimeMs].join();
  } catch {
    return "";
  }
}

/** Node's default would also trust what the engine's own process was given, which is one client's choice. */
export function secureContextFor(privateCas: string[], own?: ClientCertificate): SecureContext {
  const key = JSON.stringify([privateCas, own]);
  let context = contexts.get(key);
  if (!context) {
    const all = [...privateCas, ...rootCertificates, ...SYSTEM_BUNDLES.map(readText)].flatMap(certificatesIn);
    contexts.set(key, (context = createSecureContext({ ...own, ca: [...new Map(all).values()] })));
  }
  return context;
}

/** Certificates only: a private key in the same file stays behind. */
function certificatesIn(text: string): Certificate[] {
  const blocks = text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  return blocks.map((pem) => [identity(pem), pem]);
}

function identity(pem: string): string {
  return pem.replace(/\s/g, "");
}

function filesIn(folder: string): string[] {
  try {
    return readdirSync(folder).map((name) => path.join(folder, name));
  } catch {
    return [];
  }
}
