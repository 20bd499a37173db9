import { Refusal } from "./errors.ts";

const keywords = (list: string): Set<string> => new Set(list.split(/\s+/));

const HOLDS_NAMED_SCHEMAS = keywords("properties patternProperties dependentSchemas $defs definitions");
const HOLDS_SCHEMAS =
  keywords(`items prefixItems additionalItems unevaluatedItems contains additionalProperties
  unevaluatedProperties propertyNames allOf anyOf oneOf not if then else contentSchema`);
const HOLDS_DATA =
  keywords(`$schema $id $ref $anchor $dynamicRef $dynamicAnchor $comment type enum const title
  description default examples deprecated readOnly writeOnly format pattern minLength maxLength minimum maximum
  exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems uniqueItems minContains maxContains required
  dependentRequired minProperties maxProperties contentEncoding contentMediaType`);

/** Strict tools and output formats take standard JSON Schema keywords only. */
export function checkSchemaKeywords(schema: unknown, path: string): void {
  const isList = Array.isArray(schema);
  for (const [key, value] of entries(schema)) {
    if (isList || HOLDS_SCHEMAS.has(key)) {
      checkSchemaKeywords(value, `${path}.${key}`);
    } else if (HOLDS_NAMED_SCHEMAS.has(key)) {
      for (const [name, inner] of entries(value)) checkSchemaKeywords(inner, `${path}.${key}.${name}`);
    } else if (!HOLDS_DATA.has(key)) {
      throw new Refusal(`${path}: keyword '${key}' is not supported`);
    }
  }
}

function entries(value: unknown): [string, unknown][] {
  return typeof value === "object" && value !== null ? Object.entries(value) : [];
}
