/** Caches the result for each immutable object at the last width, since wrapping is the slow part of a frame. */
export function memoizeByWidth<Input extends object, Result>(
  compute: (input: Input, width: number) => Result,
): (input: Input, width: number) => Result {
  return memoizeByArguments(compute);
}

/** Caches the result at the last width, for content that is fixed. */
export function cacheByWidth<Result>(compute: (width: number) => Result): (width: number) => Result {
  let last: { width: number; result: Result } | undefined;
  return (width) => {
    if (last?.width !== width) last = { width, result: compute(width) };
    return last.result;
  };
}

/** Caches the result for each immutable object. */
export function memoize<Input extends object, Result>(
  compute: (input: Input) => Result,
): (input: Input) => Result {
  const cache = new WeakMap<Input, { result: Result }>();
  return (input) => {
    const entry = cache.get(input) ?? { result: compute(input) };
    cache.set(input, entry);
    return entry.result;
  };
}

/** Caches the result for each immutable object, while the further arguments stay the same. */
export function memoizeByArguments<Input extends object, Rest extends unknown[], Result>(
  compute: (input: Input, ...rest: Rest) => Result,
): (input: Input, ...rest: Rest) => Result {
  const cache = new WeakMap<Input, { rest: Rest; result: Result }>();
  return (input, ...rest) => {
    const last = cache.get(input);
    if (last?.rest.every((value, index) => value === rest[index])) return last.result;
    const result = compute(input, ...rest);
    cache.set(input, { rest, result });
    return result;
  };
}
