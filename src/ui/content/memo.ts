/** Remembers what was last made of each subject, since wrapping is the costly part of a frame. */
export function remembered<Subject extends object, Result>(
  make: (subject: Subject, width: number) => Result,
): (subject: Subject, width: number) => Result {
  const made = new WeakMap<Subject, { width: number; result: Result }>();
  return (subject, width) => {
    const last = made.get(subject);
    if (last?.width === width) return last.result;
    const result = make(subject, width);
    made.set(subject, { width, result });
    return result;
  };
}

/** Works something out once for each of the immutable objects that it is asked about. */
export function perObject<Subject extends object, Result>(
  make: (subject: Subject) => Result,
): (subject: Subject) => Result {
  const made = new WeakMap<Subject, { result: Result }>();
  return (subject) => {
    const known = made.get(subject) ?? { result: make(subject) };
    made.set(subject, known);
    return known.result;
  };
}
