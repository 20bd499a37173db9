// Which of the machine's settings a bubblewrap sandbox sees. Modes are no guard, since the engine may be root.
import { type Dirent, readdirSync, readFileSync, statSync } from "node:fs";
import path from "node:path";

/** What languages, build tools, browsers and their libraries read. The rest of an `etc` can hold anything. */
const NEEDED = new RegExp(
  `^(${[
    "alternatives|ld\\.so\\..*|ld-musl-.*|localtime|timezone|locale\\.(alias|conf)|terminfo|inputrc|shells",
    "(os|lsb|redhat|fedora|system|arch|alpine)-release|debian_version|protocols|services|rpc|networks|gai\\.conf",
    "mime\\.types|magic(\\.mime)?|papersize|paperspecs|manpath\\.config|man_db\\.conf|groff|xml|sgml",
    "ca-certificates|crypto-policies|gnutls|openssl(@.*)?",
    "\\.?java.*|jvm.*|maven.*|m2\\.conf|gradle|groovy|ant(\\.conf|\\.d)?|scala.*|sbt|clojure|bazel\\.bazelrc",
    "python[\\d.]*|pypy.*|matplotlibrc|perl|R|php.*|ruby.*|lua.*|tcltk|erlang|ghc.*|ocaml.*|mono|dotnet|julia",
    "octave.*|clang.*|gdb|openmpi|lcovrc|emacs|vim|vimrc|texmf|texlive|ImageMagick.*|ghostscript|odbcinst\\.ini",
    "chromium.*|firefox.*|fonts|gtk-.*|glvnd|vulkan|OpenCL|drirc",
  ].join("|")})$`,
);
const NEEDED_BELOW = [
  ...["ssl/certs", "ssl/cert.pem", "ssl/ca-bundle.pem", "ssl/openssl.cnf", "X11/xkb"],
  ...["pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "pki/ca-trust", "pki/java"],
];

/** Hundreds of links, and no file. */
const ONLY_LINKS = /\/(alternatives|fonts\/conf\.d)$/;
const SECRET_FILE =
  /\.(jks|p12|pfx|keystore|key|keytab|password)$|\/(key\d\.db|\.?keystore|\.?credentials.*|settings-security.*)$|(token|secrets?)$/i;
/** PHP-FPM's pools hold the variables of the machine's web sites. */
const SECRET_FOLDER = /\/(private|pool\.d|php-fpm\.d)$/;
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY[\s\S]*?(-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----|$)/g;
const URL_LOGIN = /(?<=:\/\/)[^\s/<>"']*@/g;
const SECRET_NAME =
  "(?:pass(?:word|wd|phrase)|secret|token|(?:api|access|license|private)[_.-]?key|credential|[_.]auth\\b|_(?:pw|pwd|pass|pat|key)\\b)";
/** A line that gives such a name a value, even in a comment. A switch or the start of a block is none. */
const SECRET_LINE = new RegExp(
  `^(?=.*${SECRET_NAME}[\\w.-]*["'\\]]*[ \\t]*(?:=>?|:|<-|,(?= *["']))[ \\t]*(?!true\\b|false\\b)[^\\s={[]).*$`,
  "gim",
);
/** Java's properties, and Spark's, may have only a space before the value. */
const SECRET_PROPERTY = new RegExp(
  `^[ \\t#]*(?=[\\w-]+\\.)[\\w.-]*${SECRET_NAME}[\\w.-]*[ \\t]+(?!true\\b|false\\b)[^\\s=:{[]\\S*[ \\t]*$`,
  "gim",
);
/** XML that has the name in an attribute, or as Hadoop does in an element before the value's. */
const NAMED_VALUE = new RegExp(
  [
    `<[\\w:.-]+\\s[^<>]*${SECRET_NAME}[^<>]*(?:/>|>[^<]*</[\\w:.-]+>)`,
    `<name>[^<]*${SECRET_NAME}[^<]*</name>\\s*<value>[\\s\\S]*?</value>`,
    `(?<=\\s)[\\w:.-]*${SECRET_NAME}[\\w.-]*\\s*=\\s*(?:"[^"]*"|'[^']*')`,
  ].join("|"),
  "gi",
);
/** Maven's logins, and its profiles' properties, which can have any name. */
const SECRET_ELEMENT = new RegExp(
  `<(servers|proxies|properties|[\\w.-]*${SECRET_NAME}[\\w.-]*)(?:\\s[^>]*)?(?<!/)>[\\s\\S]*?</\\1>`,
  "gi",
);

/** Files to show with other content. Null hides a whole folder. */
export type Redactions = Map<string, string | null>;

/** By path. Only a file that has changed is read again. */
const screened = new Map<string, { version: string; redacted: string | undefined }>();

/** The entries of an `etc` folder that programs need. */
export function neededSettings(etc: string): string[] {
  const names = entriesOf(etc).map(({ name }) => name);
  const below = NEEDED_BELOW.filter((name) => names.includes(name.replace(/\/.*/, "")));
  return [...names.filter((name) => NEEDED.test(name)), ...below].map((name) => path.join(etc, name));
}

/**
 * Finds the secrets in these files and folders of settings. Links inside a folder are not followed: in the sandbox
 * they lead only to what it sees anyway. With `byMode`, what other users may not read counts as secret.
 */
export function findRedactions(files: string[], { byMode }: { byMode: boolean }): Redactions {
  const found: Redactions = new Map();
  const visit = (file: string): void => {
    const stats = attempt(() => statSync(file));
    if (!stats || ONLY_LINKS.test(file)) return;
    const isPrivate = byMode && (stats.mode & 0o004) === 0;
    if (stats.isDirectory()) {
      if (isPrivate || SECRET_FOLDER.test(file)) return void found.set(file, null);
      for (const entry of entriesOf(file)) if (!entry.isSymbolicLink()) visit(path.join(file, entry.name));
    } else if (isPrivate || SECRET_FILE.test(file) || !stats.isFile()) {
      found.set(file, "");
    } else {
      const redacted = screen(file, `${stats.ino} ${stats.size} ${stats.ctimeMs}`);
      if (redacted !== undefined) found.set(file, redacted);
    }
  };
  for (const file of files) visit(file);
  return found;
}

/** The file without its secrets, in Latin-1 so that every byte is kept. Undefined if it has none. */
function screen(file: string, version: string): string | undefined {
  const known = screened.get(file);
  if (known?.version === version) return known.redacted;
  const text = attempt(() => readFileSync(file, "latin1")) ?? "";
  const clean = text.includes("\0") ? text : withoutSecrets(text, file);
  const redacted = clean === text ? undefined : clean;
  screened.set(file, { version, redacted });
  return redacted;
}

function withoutSecrets(text: string, file: string): string {
  const rest = text.replace(PRIVATE_KEY, "");
  if (/\.(pem|crt)$/.test(file)) return rest;
  if (!file.endsWith(".xml"))
    return rest.replace(URL_LOGIN, "").replace(SECRET_LINE, "").replace(SECRET_PROPERTY, "");
  // Comments go first: they hold examples of these elements, and old passwords.
  return rest
    .replace(/<!--[\s\S]*?-->/g, "")
    .replace(SECRET_ELEMENT, "")
    .replace(NAMED_VALUE, "")
    .replace(URL_LOGIN, "");
}

export function entriesOf(folder: string): Dirent[] {
  return attempt(() => readdirSync(folder, { withFileTypes: true })) ?? [];
}

/** Undefined where the file is missing or may not be read. */
export function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
