// Tells a secret from an ordinary value by what it is called, and by how it looks.

export type Named = [name: string, value: string];

const SECRET_WORD =
  /secret(?!ar)|passw(or)?d|passphrase|(?<!by|com)pass$|^(pwd|pw|pat|auth|authorization|bearer|creds?|salt|pepper|sig|mnemonic)$|(token|credential|key)s?$/;
/** As the last word of a name, these say that the value only describes or locates a secret. */
const ORDINARY_WORD =
  /^(file|path|dir|folder|name|id|ids|arn|ur[il]|endpoint|host|port|user|username|login|email|type|method|mode|provider|header|field|prefix|region|version|algorithm|ttl|timeout|length|sock|scopes?|command|cmd|helper|sha|commit|fingerprint|domain|issuer|audience)$/;
/** Without one of these, a key is as likely to be a map's or a table's. */
const SECRET_KEY =
  /(api|access|private|secret|sign(ing)?|encryption|master|licen[cs]e|app|auth|client|account|service|admin|session)_?keys?$/;
const ORDINARY_KEY =
  /(^|SORT|CACHE|PARTITION|PRIMARY|FOREIGN|RANGE|INDEX|OBJECT|ROUTING|PROJECT|QUEUE|GROUP|HOT)_?KEYS?$/;
const PLACEHOLDER =
  /^(\$\{.*\}|\$\(.*\)|\$[A-Z_]+|%\w+%|\{\{.*\}\}|<.*>|(.)\2*|(your|change|replace|insert)[-_ ]?(me|this|with|[a-z]+[-_ ])[-_ a-z]*)$/i;
const PATH =
  /^(~|\.{1,2})?(\/[\w .@-]+){2,}\/?$|^(~|\.{1,2})\/|^[\w./-]+\.(json|pem|key|crt|p12|pub|txt|ya?ml)$/;
const ADDRESS = /\b[a-z][a-z\d+.-]{0,20}:\/\/[^\s"'`<>]{1,2000}/gi;

function wordsOf(name: string): string[] {
  return (
    name
      .replace(/([a-z\d])([A-Z])/g, "$1 $2")
      .toLowerCase()
      .match(/[a-z]+/g) ?? []
  );
}

/** Whether a name, such as a section's or a file's, speaks of secrets at all. */
export function mentionsSecret(name: string): boolean {
  return !/^(OLD)?PWD$/.test(name) && wordsOf(name).some((word) => SECRET_WORD.test(word));
}

export function isOrdinaryName(name: string): boolean {
  const words = wordsOf(name);
  // Vault calls a password so.
  if (/secret_?id$/i.test(name)) return false;
  const isPublic = words.some((word) => /^(pub(lic|lishable)?(key)?|site)$/.test(word));
  return ORDINARY_WORD.test(words.at(-1) ?? "") || (isPublic && !/secret|passw/i.test(name));
}

/** Looks generated, and not like words, a version or a host. */
export function looksRandom(value: string): boolean {
  if (value.length < 16 || /\s/.test(value)) return false;
  if (/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/i.test(value)) return true;
  return (value.match(/[a-z\d]{10,}/gi) ?? []).some(
    (run) =>
      (/\d/.test(run) && /[a-z]/i.test(run)) || (run.match(/[a-z][A-Z]/g)?.length ?? 0) >= run.length / 4,
  );
}

/** Base64 may begin with a slash too, but no folder has such a name. */
function isPath(value: string): boolean {
  return PATH.test(value) && !(/^[a-z\d/]{32,}$/i.test(value) && /[A-Z]/.test(value) && looksRandom(value));
}

/** `amongSecrets` is for a value in a file or a section that is named for secrets. */
export function isSecret(name: string, value: string, amongSecrets = false): boolean {
  if (isOrdinaryName(name) || PLACEHOLDER.test(value) || isPath(value) || /^[a-z][\w+.-]*:\/\//i.test(value))
    return false;
  if (!mentionsSecret(name)) return amongSecrets && looksRandom(value);
  const words = wordsOf(name);
  const last = words.at(-1) ?? "";
  const isSure = /keys?$/.test(last)
    ? SECRET_KEY.test(words.join("_"))
    : SECRET_WORD.test(last) && !/^(auth|sig)$/.test(last);
  const isVariable =
    /^[A-Z\d_]+$/.test(name) && /SECRET|PASSW|KEYS?[_\d]*$/.test(name) && !ORDINARY_KEY.test(name);
  if (isSure || isVariable || looksRandom(value)) return true;
  // `key: created_at` is no secret, and `key: hunter2-hunter2` is one.
  const isLikely = /keys?$/.test(last) || /secret|passw|token/i.test(name);
  return (
    isLikely && /\d/.test(value) && /[a-z]/i.test(value) && !/\s|^([a-z]+[-_.:/])+v?\d{1,2}$/i.test(value)
  );
}

/** The secrets that a named value is or holds. */
export function secretsOf(name: string, given: string, amongSecrets = false): Named[] {
  const value = given.trim().replace(/^(Bearer|Basic|Token) +(?=\S+$)/i, "");
  const values = secretsInAddresses(value, name).map(([, part]) => part);
  if (isSecret(name, value, amongSecrets)) values.push(...piecesOf(value));
  return values.map((each) => [name, each]);
}

/** A value of many lines is also seen line by line, and a login in base64 by its password. */
export function piecesOf(value: string): string[] {
  if (/^-----BEGIN (CERTIFICATE|.*PUBLIC KEY)|^ssh-\w+ /.test(value) && !value.includes("PRIVATE KEY"))
    return [];
  const lines = value.split(/\r?\n|\\n/).map((line) => line.trim());
  if (lines.length > 1 && !/^[{[]/.test(value))
    // Every OpenSSH key begins with the same line.
    return [value, ...lines.filter((line) => !/^(-----|b3BlbnNzaC1rZXktdjE|[\w-]+: )/.test(line))];
  const password = /^[\w.@-]+:([!-~]+)$/.exec(Buffer.from(value, "base64").toString("latin1"))?.[1];
  return password === undefined ? [value] : [value, password];
}

/** Passwords, tokens in place of a user or in a query, and webhooks, whose path is their password. */
export function secretsInAddresses(text: string, name = "password"): Named[] {
  return Array.from(text.matchAll(ADDRESS), ([address]) => {
    const [, user = "", password = ""] = /^[^/]+\/\/([^/:@]*)(?::([^/]*))?@/.exec(address) ?? [];
    const found = [password, ...(password.length < 16 && looksRandom(user) ? [user] : [])];
    for (const [, key = "", value = ""] of address.matchAll(/[?&;]([\w-]+)=([^&;#]+)/g))
      if (isSecret(key, value)) found.push(value);
    const last = /^[^/]+\/\/[^/]+\/(?:[^?#]*\/)?([\w-]{16,})\/?(?:[?#]|$)/.exec(address)?.[1];
    if (last && /\d|[A-Z]/.test(last) && (/hook/i.test(name + address) || /secret|token/i.test(name)))
      found.push(address, last);
    return found.filter((value) => !PLACEHOLDER.test(value)).flatMap((value) => [value, decoded(value)]);
  }).flatMap((values) => values.map((value): Named => [name, value]));
}

function decoded(value: string): string {
  try {
    return decodeURIComponent(value);
  } catch {
    return value;
  }
}
