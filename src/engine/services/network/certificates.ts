import { readdirSync } from "node:fs";
import path from "node:path";
import { rootCertificates } from "node:tls";
import { SCRATCH_PATH } from "../../../sandbox/backend.ts";
import { readText } from "./config-files.ts";

/** Each of these replaces a tool's roots, so its file must hold the public ones too. */
const BUNDLE_VARIABLES = [
  "SSL_CERT_FILE",
  "CURL_CA_BUNDLE",
  "REQUESTS_CA_BUNDLE",
  "PIP_CERT",
  "GIT_SSL_CAINFO",
  "CARGO_HTTP_CAINFO",
];
/** Where an administrator adds a CA to the system's store, which a Docker image does not share. */
const ADDED_TO_SYSTEM = ["/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors"];

const BUNDLE_PATH = `${SCRATCH_PATH}/ca-bundle.pem`;
const EXTRA_PATH = `${SCRATCH_PATH}/ca-extra.pem`;

export interface Trust {
  /** Public roots and the person's own. Undefined if the person has none. */
  ca: string | undefined;
  env: Record<string, string>;
  files: Record<string, string>;
}

/** Gathers the CAs that the person's variables and `configured` files add to the public roots. */
export function discoverTrust(env: Record<string, string>, configured: (string | undefined)[]): Trust {
  const named = [...BUNDLE_VARIABLES, "NODE_EXTRA_CA_CERTS"].map((name) => env[name]);
  const files = new Set([...named, ...configured, ...ADDED_TO_SYSTEM.flatMap(filesIn)]);
  const theirs = new Map([...files].flatMap((file) => certificatesIn(readText(file))));
  if (theirs.size > 0) for (const root of rootCertificates) theirs.delete(identity(root));
  if (theirs.size === 0) return { ca: undefined, env: {}, files: {} };

  const extra = `${[...theirs.values()].join("\n")}\n`;
  const ca = `${extra}${rootCertificates.join("\n")}\n`;
  return {
    ca,
    // Node parses its file at every start, so it gets only what it lacks.
    env: {
      ...Object.fromEntries(BUNDLE_VARIABLES.map((name) => [name, BUNDLE_PATH])),
      NODE_EXTRA_CA_CERTS: EXTRA_PATH,
    },
    files: { [BUNDLE_PATH]: ca, [EXTRA_PATH]: extra },
  };
}

/** Certificates only: a private key in the same file stays behind. */
function certificatesIn(text: string): [identity: string, pem: string][] {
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
