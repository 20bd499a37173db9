/** Runs one piece of work at a time, in the order of arrival. */
export class Mutex {
  #last: Promise<unknown> = Promise.resolve();
  #queued = 0;

  get isLocked(): boolean {
    return this.#queued > 0;
  }

  run<Result>(work: () => Promise<Result>): Promise<Result> {
    this.#queued++;
    const result = this.#last.then(work).finally(() => this.#queued--);
    this.#last = result.catch(() => undefined);
    return result;
  }
}

/** One mutex for each task, project or file that its owner works on. */
export class KeyedMutex {
  readonly #locks = new Map<string, Mutex>();

  isLocked(key: string): boolean {
    return this.#locks.get(key)?.isLocked ?? false;
  }

  run<Result>(key: string, work: () => Promise<Result>): Promise<Result> {
    const lock = this.#locks.get(key) ?? new Mutex();
    this.#locks.set(key, lock);
    return lock.run(work).finally(() => this.isLocked(key) || this.#locks.delete(key));
  }
}

/** Readers run together, and a writer alone, in the order of arrival. */
export class ReadWriteLock {
  #writes: Promise<unknown> = Promise.resolve();
  #all: Promise<unknown> = Promise.resolve();

  read(work: () => Promise<unknown>): Promise<unknown> {
    const result = this.#writes.then(work);
    this.#all = Promise.allSettled([this.#all, result]).then(() => undefined);
    return result;
  }

  write(work: () => Promise<unknown>): Promise<unknown> {
    const result = this.#all.then(work);
    this.#writes = this.#all = result.catch(() => undefined);
    return result;
  }
}
