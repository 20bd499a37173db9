// Tells a project's own source from its tests, examples and prose, and from vendored and generated code.
import { basename, dirname, join } from "node:path/posix";
import picomatch from "picomatch";
import { getOrCompute } from "../../base/maps.ts";
import { manifestOf, type Modules } from "./modules.ts";
import { grammarOf, type Import } from "./syntax/facts.ts";
import type { IndexedFile } from "./tree.ts";

export const ATTRIBUTES = ".gitattributes";

/** Code without a grammar here. */
const OTHER_CODE =
  /\.(pyx|rb|php|cs|kt|swift|scala|m|mm|sh|bash|lua|pl|exs?|erl|hs|ml|clj|dart|zig|r|jl|sql|vue|svelte|tf|proto)$/;
const TEST =
  /^testing\/|(^|\/)(tests?|__tests?(_\w+)?__|specs?|testdata|testsuite|e2e|fixtures|[\w-]+[_-]tests)\/|(^|\/)(test_[^/]*|conftest\.py|tests\.(py|rs))$|[._-](test|spec)(-d)?\.\w+$|Tests?\.java$/;
const AUXILIARY =
  /^(docs?|samples?|demos?|tutorials?|galleries|bench|playgrounds?)\/|(^|\/)(_?examples?|benchmarks?|benches)\/|\.(d\.ts|pyi)$/;
const GENERATED_PATH =
  /(^|\/)(_*generated_*\/|zz_generated)|([._](generated|pb|pb2|pb2_grpc)|\.gen)\.\w+$|(^|\/)dist\/.*\.[cm]?js$|\.bundle\.js$/;

/** Folders whose name says that they hold other projects' code, and folders whose name only suggests it. */
const VENDOR_FOLDER = /^(_+vendor|_*vendored|_*(third|3rd)[_-]?party|godeps)$/i;
const DEPENDENCY_FOLDER = /^_*(vendors?|deps|dependencies|c?extern(als?)?|bundled|subprojects|submodules)$/i;
const LICENCE = /^(licen[cs]e|copying|copyright)([.-]\w+)?$/i;
/** In a manual, a file of that name is a page about the project's own licence. */
const MANUAL = /(^|\/)docs?(\/|$)/;
/** At the root, such a pattern is there to change the languages that GitHub shows. */
const WHOLE_LANGUAGE = /^(\*\*\/)?\*+(\.(\w+|\*))?$/;
const PACKAGE_MANIFEST = /^(pyproject\.toml|setup\.py|pom\.xml|build\.gradle(\.kts)?)$/;
/** Vendored code is patched here and there, so a few of its files may import the project's. */
const MAX_DEPENDENT_SHARE = 0.2;
/** A folder with this share of the source, which nothing else imports, is the project. */
const MAIN_SHARE = 0.9;
/** Each run of stars in a pattern multiplies the time that a match may take. */
const MAX_STARS = 4;

/** `auxiliary` is examples, benchmarks and type stubs. `foreign` is vendored or generated code. */
export type Role = "source" | "test" | "auxiliary" | "foreign" | "text";

interface AttributeRule {
  attribute: string;
  isSet: boolean;
  matches: (path: string) => boolean;
}

const pathRoles = new Map<string, Role>();

/** The roles of one tree's files, each worked out when it is first asked for. */
export class Roles {
  private readonly roles = new Map<string, Role>();
  private readonly vendored = new Map<string, boolean>([[".", false]]);
  private readonly rules = new Map<string, AttributeRule[]>();
  private sources: IndexedFile[] | undefined;
  private withNotice: IndexedFile[] | undefined;

  constructor(
    private readonly files: Map<string, IndexedFile>,
    private readonly modules: Modules,
  ) {}

  of(path: string): Role {
    return getOrCompute(this.roles, path, () => {
      const role = roleByPath(path);
      return role !== "text" && this.isForeign(path) ? "foreign" : role;
    });
  }

  /** What `.gitattributes` says, for or against, outranks every other sign. */
  private isForeign(path: string): boolean {
    const rules = this.rulesFor(dirname(path));
    const stated = (attribute: string): boolean | undefined =>
      rules.findLast((rule) => rule.attribute === attribute && rule.matches(path))?.isSet;
    const looksGenerated = GENERATED_PATH.test(path) || this.files.get(path)?.content.traits.isGenerated;
    return (stated("generated") ?? looksGenerated) || (stated("vendored") ?? this.isVendored(dirname(path)));
  }

  /** Those of the outer folders first, as git reads them. */
  private rulesFor(folder: string): AttributeRule[] {
    return getOrCompute(this.rules, folder, () => {
      const own = (this.files.get(join(folder, ATTRIBUTES))?.content.imports ?? []).filter(
        ({ local, module }) => !(folder === "." && local === "vendored" && WHOLE_LANGUAGE.test(module)),
      );
      const start = folder === "." ? 0 : folder.length + 1;
      const rules = own.map(({ local: attribute, module: pattern, name: value }): AttributeRule => {
        const glob = pattern.includes("/") ? pattern.replace(/^\/(?=.)/, "") : `**/${pattern}`;
        // To git these are plain characters, and to picomatch they are a regular expression's.
        const matches = picomatch(glob.replace(/[(){}|+]/g, "\\$&"), { dot: true, nonegate: true });
        return { attribute, isSet: value === "true", matches: (path) => matches(path.slice(start)) };
      });
      return folder === "." ? rules : [...this.rulesFor(dirname(folder)), ...rules];
    });
  }

  private isVendored(folder: string): boolean {
    return getOrCompute(this.vendored, folder, () => {
      if (this.isVendored(dirname(folder))) return true;
      const name = basename(folder);
      const isPods = name === "Pods" && this.files.has(join(dirname(folder), "Podfile"));
      if (VENDOR_FOLDER.test(name) || folder === "vendor" || isPods) return this.isSeparate(folder, true);
      // A monorepo's `packages` is no Python package, and a library's usually holds copies of others.
      const isSuggested =
        DEPENDENCY_FOLDER.test(name) || (name === "packages" && this.files.has(`${folder}/__init__.py`));
      // Below the root, `dependencies` or `vendor` is as often a part of the project.
      const isLikely = isSuggested && (folder === name || this.holdsNotice(folder));
      return (isLikely || this.hasOwnLicence(folder)) && this.isSeparate(folder, false);
    });
  }

  /** Copied code comes with its licence, as a file or as a notice at the top of one. */
  private holdsNotice(folder: string): boolean {
    this.withNotice ??= [...this.files.values()].filter(({ content }) => content.traits.hasNotice);
    return this.withNotice.some(({ path }) => path.startsWith(`${folder}/`));
  }

  /** A folder with a manifest is left out, since the packages of a monorepo often have a licence each. */
  private hasOwnLicence(folder: string): boolean {
    const inFolder = (one: string): string[] => this.modules.layout.inFolder(one, "");
    const licencesIn = (one: string): (string | undefined)[] =>
      inFolder(one)
        .filter((path) => LICENCE.test(basename(path)) && roleByPath(path) === "text")
        .map((path) => this.files.get(path)?.hash);
    const own = licencesIn(folder);
    if (own.length === 0 || MANUAL.test(folder)) return false;
    const ofProject = licencesIn(".");
    return (
      ofProject.length > 0 &&
      !own.some((hash) => ofProject.includes(hash)) &&
      !inFolder(folder).some((path) => manifestOf(path) ?? PACKAGE_MANIFEST.test(basename(path)))
    );
  }

  /** Another project's code stands beside this one's, and does not import it. */
  private isSeparate(folder: string, isNamedSo: boolean): boolean {
    this.sources ??= [...this.files.values()].filter(({ path }) => roleByPath(path) === "source");
    const isInside = (path: string): boolean => path.startsWith(`${folder}/`);
    const inside = this.sources.filter(({ path }) => isInside(path));
    const dependent = inside.filter((file) => !this.modules.importsOf(file).every(isInside));
    if (inside.length === this.sources.length || dependent.length > MAX_DEPENDENT_SHARE * inside.length)
      return false;
    if (isNamedSo || inside.length < MAIN_SHARE * this.sources.length) return true;
    return this.sources.some((file) => !isInside(file.path) && this.modules.importsOf(file).some(isInside));
  }
}

export function isOwnCode(role: Role): boolean {
  return role !== "text" && role !== "foreign";
}

/** Linguist's rules in a `.gitattributes`. They are stored as imports, as the aliases of a manifest are. */
export function attributesIn(text: string): Import[] {
  return text.split("\n").flatMap((line) => {
    const [pattern = "", ...attributes] = line.trim().split(/\s+/);
    if (pattern.startsWith("#") || pattern.length > 500 || pattern.split(/\*+/).length > MAX_STARS + 1)
      return [];
    return attributes.flatMap((attribute) => {
      const [, sign, local, value] =
        /^([-!]?)linguist-(vendored|generated)(?:=(\w+))?$/.exec(attribute) ?? [];
      return local ? [{ local, module: pattern, name: String(!sign && value !== "false") }] : [];
    });
  });
}

function roleByPath(file: string): Role {
  return getOrCompute(pathRoles, file, () => {
    if (!grammarOf(file) && !OTHER_CODE.test(file)) return "text";
    // A Java package may well be called `example`, and a Python library may ship its tools for testing as `test`.
    const outsidePackages = file.replace(/(?<=\/java\/).*\/|(?<=\/)test\/(?=[^/]+\.py$)/, "");
    return TEST.test(outsidePackages) ? "test" : AUXILIARY.test(outsidePackages) ? "auxiliary" : "source";
  });
}
