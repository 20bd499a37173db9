// JavaScript, TypeScript and TSX.
import type { Node } from "web-tree-sitter";
import {
  type Collector,
  each,
  field,
  nameOf,
  type Rules,
  signatureOf,
  typeOf,
  typesOf,
  valueOf,
} from "../collector.ts";
import { type Chain, EVERYTHING } from "../facts.ts";

const FUNCTIONS = ["arrow_function", "function_expression", "generator_function"];
const REQUIRE = /^(?:require|await import)\(\s*["']([^"']+)["']\s*\)(?:\.([\w$]+))?$/;

const isFunction = (node: Node | null): boolean => node !== null && FUNCTIONS.includes(node.type);
const sourceOf = (node: Node): string | undefined => field(node, "source")?.text.slice(1, -1);

/** Each name that a pattern binds, with the properties that lead to it, or null past an array or a rest. */
function namesIn(pattern: Node | null, route: string | null = ""): [name: string, route: string | null][] {
  const step = (key = ""): string | null => (route === null ? null : `${route}.${key}`);
  switch (pattern?.type) {
    case "identifier":
      return [[pattern.text, route]];
    case "shorthand_property_identifier_pattern":
      return [[pattern.text, step(pattern.text)]];
    case "pair_pattern":
      return namesIn(field(pattern, "value"), step(field(pattern, "key")?.text));
    case "assignment_pattern":
    case "object_assignment_pattern":
      return namesIn(field(pattern, "left"), route);
    case "object_pattern":
      return pattern.namedChildren.flatMap((part) => namesIn(part, route));
    case "array_pattern":
    case "rest_pattern":
      return pattern.namedChildren.flatMap((part) => namesIn(part, null));
    default:
      return [];
  }
}

function bindPattern(pattern: Node | null, file: Collector, type?: Chain): void {
  for (const [name, route] of namesIn(pattern))
    file.bind(name, type && route !== null ? type + route : undefined);
}

function bindParameters(node: Node, file: Collector): void {
  file.bind(field(node, "parameter")?.text);
  for (const parameter of field(node, "parameters")?.namedChildren ?? []) {
    const pattern = field(parameter, "pattern") ?? parameter;
    const type = typeOf(field(parameter, "type"));
    bindPattern(pattern, file, type);
    if (/^(private|protected|public|readonly)\s/.test(parameter.text))
      file.assignField(parameter, pattern.text, type);
  }
}

function defineClass(node: Node, file: Collector, name = nameOf(node)): void {
  const heritage = node.namedChildren.find(({ type }) => /^(class_heritage|extends_type_clause)$/.test(type));
  const parts = heritage?.namedChildren ?? [];
  const bases = parts.flatMap((part) => (part.type.endsWith("_clause") ? part.namedChildren : part));
  const kind = node.type === "interface_declaration" ? "type" : "class";
  file.define(node, name, kind, { bases: typesOf(bases), body: field(node, "body") });
  for (const base of bases) file.mention(base);
}

function defineVariable(node: Node, file: Collector): void {
  const [target, value] = [field(node, "name") ?? field(node, "property"), field(node, "value")];
  if (!target) return;
  const [, module, member] = REQUIRE.exec(value?.text ?? "") ?? [];
  if (module) {
    for (const [name, route] of namesIn(target)) file.import(name, module, member ?? route?.slice(1));
    return;
  }
  if (isFunction(value)) return file.define(node, target.text, "function", signatureOf(value));
  const type = typeOf(field(node, "type")) ?? valueOf(value);
  if (target.type.endsWith("_pattern")) bindPattern(target, file, type);
  else file.declare(node, target.text, type);
}

/** Fields that a constructor sets, and what CommonJS and prototypes define by assignment. */
function assign(node: Node, file: Collector): void {
  const [left = "", value] = [field(node, "left")?.text, field(node, "right")];
  const [, holder = "", name] = /^([\w$.]+)\.([#\w$]+)$/.exec(left) ?? [];
  if (!name || !value) return;
  if (holder === "this") return file.assignField(node, name, valueOf(value));
  if (file.scopeKind !== "file") return;
  const isExport = /^(module\.)?exports$/.test(holder);
  if (left === "module.exports") {
    const [, module] = REQUIRE.exec(value.text) ?? [];
    if (module) file.import(EVERYTHING, module);
    else if (value.type === "identifier") file.import("default", "", value.text);
    else if (isFunction(value)) file.define(node, "default", "function", signatureOf(value));
  } else if (isFunction(value)) {
    const owner = isExport ? undefined : holder.replace(/\.prototype$/, "");
    file.define(node, name, "function", { ...signatureOf(value), owner });
  } else if (isExport && value.type === "identifier" && value.text !== name) {
    file.import(name, "", value.text);
  }
}

export const SCRIPT: Rules = {
  ...each(["function_declaration", "generator_function_declaration"], (node, file) => {
    file.define(node, nameOf(node), "function", signatureOf(node));
    bindParameters(node, file);
  }),
  ...each(["method_definition", "method_signature", "abstract_method_signature"], (node, file) => {
    const isOverload = node.type === "method_signature" && node.parent?.type === "class_body";
    if (isOverload) return;
    file.define(node, nameOf(node), "method", signatureOf(node));
    bindParameters(node, file);
  }),
  ...each(FUNCTIONS, (node, file) => {
    file.open(node);
    bindParameters(node, file);
  }),
  ...each(["class_declaration", "abstract_class_declaration", "interface_declaration"], defineClass),
  class: (node, file) => defineClass(node, file, nameOf(node) ?? "(class)"),
  enum_declaration: (node, file) => file.define(node, nameOf(node), "type"),
  type_alias_declaration: (node, file) =>
    file.define(node, nameOf(node), "type", { type: typeOf(field(node, "value")) }),
  internal_module: (node, file) => file.define(node, nameOf(node), "module"),
  ...each(["variable_declarator", "public_field_definition", "field_definition"], defineVariable),
  property_signature(node, file) {
    if (file.scopeKind === "members") defineVariable(node, file);
  },
  pair(node, file) {
    const value = field(node, "value");
    if (isFunction(value)) file.define(node, field(node, "key")?.text, "method", signatureOf(value));
  },
  ...each(["for_in_statement", "catch_clause"], (node, file) => {
    file.open(node);
    bindPattern(field(node, "left") ?? field(node, "parameter"), file);
  }),
  ...each(["if_statement", "for_statement"], (node, file) => {
    if (file.scopeKind === "code") file.open(node);
  }),
  assignment_expression: assign,
  call_expression: (node, file) => file.call(node, field(node, "function")),
  new_expression: (node, file) => file.call(node, field(node, "constructor")),
  ...each(["jsx_opening_element", "jsx_self_closing_element"], (node, file) => {
    if (/^[A-Z]|\./.test(nameOf(node) ?? "")) file.call(node, field(node, "name"));
  }),
  type_identifier: (node, file) => file.mention(node),

  import_statement(node, file) {
    const module = sourceOf(node);
    for (const part of node.namedChildren.find(({ type }) => type === "import_clause")?.namedChildren ?? []) {
      if (part.type === "identifier") file.import(part.text, module, "default");
      else if (part.type === "namespace_import") file.import(part.lastNamedChild?.text, module);
      else for (const one of part.namedChildren) file.import(aliasOf(one), module, nameOf(one));
    }
  },
  export_statement(node, file) {
    const module = sourceOf(node);
    const clause = node.firstNamedChild;
    if (clause?.type === "export_clause") {
      for (const one of clause.namedChildren)
        if (module ?? field(one, "alias")) file.import(aliasOf(one), module ?? "", nameOf(one));
    } else if (module) {
      file.import(clause?.type === "namespace_export" ? clause.lastNamedChild?.text : EVERYTHING, module);
    } else if (/^export\s+default\b/.test(node.text)) {
      const value = field(node, "declaration") ?? field(node, "value");
      const name = value?.type === "identifier" ? value.text : value && nameOf(value);
      if (name) file.import("default", "", name);
      else if (isFunction(value)) file.define(node, "default", "function", signatureOf(value));
    }
  },
};

function aliasOf(specifier: Node): string | undefined {
  return field(specifier, "alias")?.text ?? nameOf(specifier);
}
