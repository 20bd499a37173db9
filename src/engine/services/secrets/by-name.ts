// Tells a secret from an ordinary value, by its name and its shape.

const SECRET_WORD =
  /secret(?!ar)|passw(or)?d|passphrase|(?<!by|com)pass$|pwd$|^(pw|pat|auth|authorization|bearer|creds?|salt|pepper|sig|mnemonic)$|(token|credential|key)s?$/;
/** As the last word of a name, these say that the value only describes or locates a secret. */
const ORDINARY_WORD =
  /^(file|path|dir|folder|name|id|ids|arn|ur[il]|endpoint|host|port|user|username|login|email|type|method|mode|provider|header|field|prefix|region|version|algorithm|ttl|timeout|length|sock|scopes?|command|cmd|helper|sha|commit|fingerprint|domain|issuer|audience|address)$/;
/** After a secret's word, these make the name of a setting, as in `PASSWORD_RESET_ROUTE`. */
const SETTING_WORD =
  /^(route|page|link|redirect|callback|view|template|subject|message|text|label|title|hint|prompt|placeholder|hasher|hashing|encoder|encoding|alg|algo|cipher|format|scheme|policy|rule|regexp?|pattern|strength|validator|validation|min|max|limit|rounds|expiry|expires?|expiration|lifetime|duration|interval|rotation|reset|backend|driver|engine|strategy|class|handler|manager|store|storage|source|location|header|param|parameter|claim|attribute|column|table|bucket|namespace|suffix|separator|symbol|enabled|required)s?$/;
/** Suffixes that only distinguish several secrets, as in `DB_PASS_PROD`. */
const QUALIFIER =
  /^(prod|production|live|stag(e|ing)|dev|development|test|testing|qa|uat|ci|local|sandbox|old|new|previous|next|primary|secondary|backup|ro|rw|v|b|base|hex|value)$/;
/** Names in which `key` means a secret, and not a map's or a table's key. */
const SECRET_KEY =
  /(api|access|private|secret|sign(ing)?|encryption|master|licen[cs]e|app|auth|client|account|service|admin|session)_?keys?$/;
/** Names in which `key` means a lookup key. */
const LOOKUP_KEY =
  /(^|sort|cache|partition|primary|foreign|range|index|object|routing|project|queue|group|hot|storage|store|config|settings?|pref(erence)?s?|theme|locale|lang(uage)?|translation|flag|feature|state|query|lock|map|row|shard|lookup|meta(data)?|context|field|tag|label|redis|shortcut)_?keys?$/;
/** Words from field and option names. A value made only of these is not a password. */
const FIELD_WORD =
  /^(x|v|id|sid|uid|access|refresh|auth|authorization|bearer|jwt|csrf|xsrf|token|session|cookie|connect|current|user|account|tenant|client|app|data|info|name|email|profile|role|state|status|type|created|updated|at|cart|theme|mode|locale|language|preferences|prefs|settings|remember|me|same|origin|site|credentials?|argon|bcrypt|scrypt|pbkdf|sha|md|hmac|[her]s)$/;
/** Words that people put into hand-written secrets. */
const HANDWRITTEN_WORD = /^(secret|private|personal|real|fake|dummy|insecure|super)$/;
const AUTH_METHOD =
  /^(basic|digest|plain|login|s?cram|x?oauth|oidc|openid|saml|sso|ldap|kerberos|gssapi|ntlm|iam|m?tls|cert|native|caching|magic|api|none|not|no|disabled|enabled|required|optional|identity)$/;
/** The tokens of services that secretlint's rules lack. */
const TOKEN =
  /(?<![\w-])(?:AIza[\w-]{30,40}|eyJ[\w-]{8,2000}\.eyJ[\w-]{8,8000}\.[\w-]{16,2000}|\d{6,12}:AA[\w-]{30,40}|(?:GOCSPX-|ya29\.|sk-|xai-|pplx-|gsk_|hf_|r8_|whsec_|sbp_|sb_secret_|do[opr]_v1_|hvs\.|pypi-|dckr_pat_|AGE-SECRET-KEY-)(?=[\w-]{0,40}\d)[\w-]{24,400})/g;
/** Things whose generated id is not a secret. */
const ID_WORD =
  /^(tenant|account|org|organization|project|app|client|workspace|team|zone|subscription|database|sheet|spreadsheet|doc|drive|price|product|plan|bucket|contract|wallet|mint|program|hash|digest|checksum|integrity|rev|revision|ref|release|build|image|model|uuid|guid|sid|verification|cert|certificate)s?$/;
/** An address whose generated part names a commit, a tenant, a document or an asset. */
const PUBLIC_ADDRESS =
  /\/\/[^/]*(github|gitlab|bitbucket|microsoftonline|b2clogin|windows\.net|cognito|(docs|drive)\.google|notion\.|figma\.|gravatar|unsplash|sqs\.)|\/(commits?|blob|tree|archive|ipfs|oauth2?|realms|tenants?|accounts?|projects?|address|\.well-known)\/|\.(png|jpe?g|svg|webp|gif|ico|css|m?js|woff2?|pdf|html?|t?gz|zip|whl|jar)([?#]|$)/i;
/** A login without a scheme, as Go's MySQL driver, Oracle and proxies take it. */
const LOGIN =
  /(?<![^\s="'`,])(?!mailto:|npm:|sips?:)(?:[\w.-]{1,64}:(?!\/\/)([^\s"'`]{1,200})@(?:(?:tcp[46]?|unix)?\(|\/)|[\w.-]{1,64}:([^\s"'`/]{1,200})@(?!sha\d+:)[a-z\d][\w.-]{0,200}(:\d|\/)?|jdbc:oracle:\w+:\w+\/([^\s"'`]{1,200})@)/gi;
const PLACEHOLDER =
  /^(\$\{.*\}|\$\(.*\)|\$[A-Z_]+|%\w+%|\{\{.*\}\}|<.*>|(.)\2*|(your|change|replace|insert)[-_ ]?(me|this|with|[a-z]+[-_ ])[-_ a-z]*)$/i;
const PATH =
  /^(~|\.{1,2})?(\/[\w .@-]+){2,}\/?$|^(~|\.{1,2})\/|^[\w./-]+\.(json|pem|key|crt|p12|pub|txt|ya?ml)$/;
const ADDRESS = /\b[a-z][a-z\d+.-]{0,20}:\/\/[^\s"'`<>]{1,2000}/gi;

export type NamedValue = [name: string, value: string];

/** The secrets that a named value is or holds. */
export function secretsOf(name: string, given: string, amongSecrets = false): NamedValue[] {
  const value = given.trim().replace(/^(Bearer|Basic|Token) +(?=\S+$)/i, "");
  const values = secretsInAddresses(value, name).map(([, part]) => part);
  if (isSecret(name, value, amongSecrets)) values.push(...partsOf(value));
  return values.map((each) => [name, each]);
}

/** `amongSecrets` is for a value in a file or a section that is named for secrets. */
export function isSecret(name: string, value: string, amongSecrets = false): boolean {
  if (!isPublicName(name) && value.match(TOKEN)?.[0] === value) return true;
  if (isOrdinaryName(name) || PLACEHOLDER.test(value) || isPath(value) || /^[a-z][\w+.-]*:\/\//i.test(value))
    return false;
  if (!mentionsSecret(name)) return amongSecrets && looksRandom(value);
  const words = wordsOf(name);
  while (QUALIFIER.test(words.at(-1) ?? "")) words.pop();
  if (isSetting(words, value)) return false;
  const last = words.at(-1) ?? "";
  const isSure = /keys?$/.test(last)
    ? SECRET_KEY.test(words.join("_"))
    : SECRET_WORD.test(last) && !/^(auth|sig)$/.test(last);
  const isVariable =
    /^[A-Z\d_]+$/.test(name) &&
    (/SECRET|PASSW|(^|_)(PASS|PWD?)(_|$)|API_?KEY/.test(name) || /keys?$|^auth$/.test(last));
  if (isSure || isVariable || looksRandom(value)) return true;
  // `key: created_at` is no secret, and `key: hunter2-hunter2` is one.
  const isLikely = /keys?$|^auth$/.test(last) || /secret|pass|pwd|token/i.test(name);
  return (
    isLikely && /\d/.test(value) && /[a-z]/i.test(value) && !/\s|^([a-z]+[-_.:/])+v?\d{1,2}$/i.test(value)
  );
}

/** Tokens that are known by their shape, unless the name before them says that they are public. */
export function secretsByShape(text: string): NamedValue[] {
  return Array.from(text.matchAll(TOKEN)).flatMap(({ 0: value, index }): NamedValue[] => {
    const name = /([\w.-]+)["']?\s*[:=]\s*["'`]?$/.exec(text.slice(Math.max(0, index - 100), index))?.[1];
    return isPublicName(name ?? "") || isWords(value) ? [] : [[name ?? "token", value]];
  });
}

/** The secrets in URLs: passwords, tokens as the user or in the path or query, and a webhook's path. */
export function secretsInAddresses(text: string, name = "password"): NamedValue[] {
  const inAddresses = Array.from(text.matchAll(ADDRESS), ([address]) => {
    const [, user = "", password = ""] = /^[^/]+\/\/([^/:@]*)(?::([^/]*))?@/.exec(address) ?? [];
    const found = [password, ...(password.length < 16 && looksRandom(user) ? [user] : [])];
    const isPublic = PUBLIC_ADDRESS.test(address);
    for (const [, key = "", value = ""] of address.matchAll(/[?&;]([\w-]+)=([^&;#]+)/g))
      if (isSecret(key, value) || (!isPublic && isUnlabelledToken(key, decoded(value)))) found.push(value);
    const last = /^[^/]+\/\/[^/]+\/(?:[^?#]*\/)?([\w-]{16,})\/?(?:[?#]|$)/.exec(address)?.[1];
    if (last && /\d|[A-Z]/.test(last) && (/hook/i.test(name + address) || /secret|token/i.test(name)))
      found.push(address, last);
    // Only in web addresses: a database's name may be generated too, but is not a secret.
    const segments = /^(?:http|ws)s?:\/\/[^/]+([^?#]*)/i.exec(address)?.[1]?.match(/[\w-]+/g) ?? [];
    return [...found, ...(isPublic ? [] : segments.filter((segment) => isGenerated(segment, 20)))];
  });
  const inLogins = Array.from(
    text.includes("@") ? text.matchAll(LOGIN) : [],
    ([, dsn, plain = "", port, oracle]) =>
      // `owner:jo.smith@example.com` is no login.
      dsn ?? oracle ?? (port || !isWords(plain) ? plain : ""),
  );
  return [...inAddresses.flat(), ...inLogins]
    .filter((value) => value !== "" && !PLACEHOLDER.test(value))
    .flatMap((value): NamedValue[] => [
      [name, value],
      [name, decoded(value)],
    ]);
}

/** Whether a name, such as a section's or a file's, has a word that suggests secrets. */
export function mentionsSecret(name: string): boolean {
  return !/^(OLD)?PWD$/.test(name) && wordsOf(name).some((word) => SECRET_WORD.test(word));
}

export function isOrdinaryName(name: string): boolean {
  // Vault's `secret_id` is a password.
  if (/secret_?id$/i.test(name)) return false;
  return ORDINARY_WORD.test(wordsOf(name).at(-1) ?? "") || isPublicName(name);
}

/** Reads as words, such as `user-preferences`, `argon2id` or `auth.Argon2PasswordHasher`. */
export function isWords(value: string): boolean {
  const parts = value.replace(/([a-z\d])(?=[A-Z][a-z]{2})/g, "$1 ").split(/[-_.:/\\@, ]+/);
  return parts.every((part) =>
    /^([A-Z]?[a-z]{0,20}|[A-Z]{1,12})(\d{1,4}[a-z]{0,2})?$|^\d{1,4}[a-z]{3,8}$/.test(part),
  );
}

/** Whether a value is long and generated, and its name does not mark it as an id or a path. */
export function isUnlabelledToken(name: string, value: string): boolean {
  if (isOrdinaryName(name) || isPath(value) || ID_WORD.test(wordsOf(name).at(-1) ?? "")) return false;
  // Neither a UUID, nor an address on a blockchain, nor a name with a generated ending.
  return /^(?!0x.{40}$|[a-z\d]+(-[a-z\d]+){2,}$|pk_)[\w+/-]+=*$/.test(value) && isGenerated(value, 32);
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

/** The value, plus each line of a multi-line value, or the password of a base64 login. */
export function partsOf(value: string): string[] {
  if (/^-----BEGIN (CERTIFICATE|.*PUBLIC KEY)|^ssh-\w+ /.test(value) && !value.includes("PRIVATE KEY"))
    return [];
  const lines = value.split(/\r?\n|\\n/).map((line) => line.trim());
  if (lines.length > 1 && !/^[{[]/.test(value))
    // Every OpenSSH key begins with the same line.
    return [value, ...lines.filter((line) => !/^(-----|b3BlbnNzaC1rZXktdjE|[\w-]+: )/.test(line))];
  const password = /^[\w.@-]+:([!-~]+)$/.exec(Buffer.from(value, "base64").toString("latin1"))?.[1];
  return password === undefined ? [value] : [value, password];
}

function wordsOf(name: string): string[] {
  return (
    name
      .replace(/([a-z\d])([A-Z])/g, "$1 $2")
      .toLowerCase()
      .match(/[a-z]+/g) ?? []
  );
}

function isPublicName(name: string): boolean {
  return (
    wordsOf(name).some((word) => /^(pub(lic|lishable)?(key)?|site)$/.test(word)) &&
    !/secret|passw/i.test(name)
  );
}

/** Stricter than `looksRandom`, for a value whose name says nothing. */
function isGenerated(value: string, shortest: number): boolean {
  const changes = value.match(/[a-z](?=[A-Z\d])|\d(?=[a-zA-Z])|[A-Z](?=\d)/g)?.length ?? 0;
  return value.length >= shortest && !isWords(value) && (looksRandom(value) || changes >= value.length / 4);
}

/** Base64 may begin with a slash too, but no folder has such a name. */
function isPath(value: string): boolean {
  return PATH.test(value) && !(/^[a-z\d/]{32,}$/i.test(value) && /[A-Z]/.test(value) && looksRandom(value));
}

/** Whether name and value together show an ordinary setting, although the name suggests a secret. False in doubt. */
function isSetting(name: string[], value: string): boolean {
  const [last = "", whole] = [name.at(-1), name.join("_")];
  const parts = wordsOf(value);
  if (parts.some((part) => HANDWRITTEN_WORD.test(part))) return false;
  const isPlain = isWords(value);
  const isField = isPlain && parts.every((part) => FIELD_WORD.test(part));
  if (/keys?$/.test(last)) {
    // The name of a cookie or storage key for a login.
    const isLoginField = isField || (isPlain && /[a-z][-_.:]?(token|session|s?id)$/i.test(value));
    if (/(auth|session|token|cookie)_keys?$/.test(whole) && isLoginField) return true;
    if (SECRET_KEY.test(whole) || /secret|azure/.test(whole)) return false;
    return isField || (isPlain && LOOKUP_KEY.test(whole) && !/passw/i.test(value));
  }
  if (last === "auth")
    return isField || (isPlain && !value.includes(":") && parts.some((part) => AUTH_METHOD.test(part)));
  if (/^cred/.test(last)) return isField;
  if (SECRET_WORD.test(last)) return false;
  const after = name.slice(name.findLastIndex((word) => SECRET_WORD.test(word)) + 1);
  // `PASSWORD_STORAGE` may be the password of a storage, so the value must not look like one.
  const isPassword = looksRandom(value) || /^(?=.*\d)(?=.*[a-z])[\w!@#$%&*+=/-]+$/i.test(value);
  if (after.some((word) => SETTING_WORD.test(word))) return isPlain || !isPassword;
  return isField || (isPlain && value.startsWith("/"));
}

function decoded(value: string): string {
  try {
    return decodeURIComponent(value);
  } catch {
    return value;
  }
}
